import pytest

from divcap import Caption, CaptionSet
from divcap.batch.summary import Summary
from divcap.cli.console import ConsoleProgress


@pytest.mark.parametrize(
    ("groups", "others", "are_blank", "expected"),
    [
        ([6], 14, False, "6 of 20"),
        ([3, 3, 3], 11, False, "9 of 20"),
        ([30], 970, False, "30 of 1000"),
        ([2, 2, 3], 13, False, None),
        ([5], 995, False, None),
        ([6], 14, True, None),
    ],
)
def test_many_videos_with_the_same_captions(capsys, groups, others, are_blank, expected):
    summary, progress = Summary(), ConsoleProgress()
    for number, size in enumerate([*groups, *[1] * others]):
        result = CaptionSet("a", "/a", "s", (Caption(str(number), 0.5),), is_blank=are_blank and size > 1)
        for _ in range(size):
            summary.count([result], progress)
    summary.report("captioned", progress)
    said = capsys.readouterr().err
    assert f"{expected} videos got the same captions" in said if expected else "same" not in said

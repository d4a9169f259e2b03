import threading

import pytest

from divcap.errors import InputError
from divcap.progress import Progress
from divcap.video.loop import End, Job, by_video, run_job, tracked


class Spelling(Job):
    """A video's parts are its letters. "?" cannot be prepared, and "!" spoils its group."""

    def __init__(self, group_size=1):
        self.group_size, self.groups = group_size, []

    def prepare(self, video):
        for letter in video:
            if letter == "?":
                raise InputError(video, "unreadable")
            yield letter

    def finish(self, group):
        self.groups.append("".join(group))
        if "!" in group:
            raise InputError("!", "unfinished")
        return [letter.upper() for letter in group]


@pytest.mark.parametrize("size", [1, 2, 3, 20])
def test_an_error_in_either_stage_costs_only_its_video(size):
    ended = by_video(run_job(Spelling(size), ["ab", "c?d", "", "e!f", "g"]))
    assert [("".join(outcomes), error and error.cause) for _, outcomes, error in ended] == [
        ("AB", None),
        ("C", "unreadable"),
        ("", None),
        ("E", "unfinished"),
        ("G", None),
    ]


def test_groups_are_filled_across_videos():
    list(run_job(job := Spelling(3), ["a", "bcd", "?", "e", "f", "g"]))
    assert job.groups == ["abc", "def", "g"]


def test_the_next_video_is_prepared_while_one_is_finished():
    second_is_ready = threading.Event()

    class Waiting(Spelling):
        def prepare(self, video):
            if video == "b":
                second_is_ready.set()
            return video

        def finish(self, group):
            return [second_is_ready.wait(60)]

    assert next(run_job(Waiting(), "ab")).outcome is True


def test_cancelling_stops_before_the_next_group():
    cancelled = threading.Event()
    for _ in run_job(job := Spelling(2), "abcdef", cancelled):
        cancelled.set()
    assert job.groups == ["ab"]


def test_progress_counts_videos_and_not_parts():
    log = []

    class Counting(Progress):
        def track(self, items, description, total=None):
            for item in items:
                yield item
                log.append("+")

    for event in tracked(run_job(Spelling(), ["ab", "c"]), "spelling", 2, Counting()):
        log.append("." if isinstance(event, End) else event.outcome)
    assert "".join(log) == "AB.+C.+"

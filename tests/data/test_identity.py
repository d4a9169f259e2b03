from hypothesis import given, settings
from hypothesis import strategies as st

from divcap.data.identity import Identity, pair_videos


def videos(*described):
    """Each as "place:fingerprint:pictures"."""
    return {text: Identity((text.split(":")[0],), *text.split(":")[1:]) for text in described}


def test_content_comes_before_place_and_a_retagged_file_before_a_copy():
    assert pair_videos(videos("a:1", "b:2"), videos("a:2", "b:1")).pairs == {"a:1": "b:1", "b:2": "a:2"}
    assert pair_videos(videos("a:1:p"), videos("copy:1:p", "a:2:p")).pairs == {"a:1:p": "a:2:p"}


def test_a_place_alone_counts_only_where_content_is_unknown():
    pairs = pair_videos(videos("a:1", "b", "c:3"), videos("a:9", "b:8", "c")).pairs
    assert pairs == {"b": "b:8", "c:3": "c"}


def test_copies_keep_their_names_and_a_guess_is_owned_up_to():
    pairing = pair_videos(videos("old/a:1", "old/b:1"), videos("new/b:1", "new/a:1"))
    assert (pairing.pairs, pairing.guessed) == ({"old/a:1": "new/a:1", "old/b:1": "new/b:1"}, [])
    assert pair_videos(videos("a:1"), videos("b:1", "c:1")).guessed == ["b:1"]


LIBRARIES = st.dictionaries(st.sampled_from("abcdef"), st.sampled_from("123"))


@settings(derandomize=True, max_examples=60, database=None)
@given(LIBRARIES, LIBRARIES)
def test_as_many_as_can_be_are_paired_each_once_and_none_is_moved_needlessly(before, after):
    stored, present = ({name: Identity((name,), side[name]) for name in side} for side in (before, after))
    pairs = pair_videos(stored, present).pairs
    assert all(before[old] == after[new] for old, new in pairs.items())
    most = sum(min(list(side.values()).count(content) for side in (before, after)) for content in "123")
    assert len(set(pairs.values())) == len(pairs) == most
    assert all(pairs[name] == name for name in before if after.get(name) == before[name])

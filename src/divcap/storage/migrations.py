"""All that is known of what earlier releases stored. Other modules see today's forms only.

It imports nothing of divcap, so that even the readers in `data` can use it.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import islice, product
from pathlib import Path
from typing import Any

# The built-in models of earlier releases, whose results files today's built-in ones carry on.
_BEFORE_ANY_VLM = "61ae64939c52"
EARLIER_BUILT_IN_MODELS = (_BEFORE_ANY_VLM, "ce785b4324ad", "open")
# Release 0.1.0 stored no bar with its checked results.
_BAR_OF_EARLY_CHECKED_RESULTS = 0.8
_BLANK_WARNING_END = "so there is nothing to describe"
# What a training run was doing before its recipe had these keys. For the others that is their default.
_BEFORE_THEIR_KEYS = {"hold_out_sources": False}
_NETWORKS = re.compile(r"(?:^|\|)(?:model|precision|vlm):[^|]*")
_TRIGGER_WORDS = re.compile(r'\|prefix:("(?:[^"\\]|\\["\\/bfnrtu])*")')
# `check` once put a hash of every video's captions in each signature.
_HASH_OF_CHECKED_CAPTIONS = re.compile(r"(?<=\|check):[0-9a-f]{12}(?=\||$)")
_EARLY_PLAN = re.compile(r"shots\|longest:([0-9.]+)\|sensitivity:([0-9.]+)")
_CLIPS_TRIED = 20


def upgraded_result(row: dict[str, Any]) -> dict[str, Any]:
    """A line of a results file, with the fields that it would have today."""
    signature = row.get("signature")
    if not isinstance(signature, str):
        return row
    row = row | {"signature": _HASH_OF_CHECKED_CAPTIONS.sub("", signature)}
    if row.get("error") is not None:
        return row
    is_checked = "|vlm:" in signature
    row.setdefault("min_score", _BAR_OF_EARLY_CHECKED_RESULTS if is_checked else None)
    return _with_trigger_words(row | {"is_blank": says_blank(row)})


def says_blank(row: Mapping[str, Any]) -> Any:
    """Whether a stored result, or a stream's facts in a store, is blank. Once only a warning said so."""
    stated = row.get("is_blank")
    return _BLANK_WARNING_END in str(row.get("warnings")) if stated is None else stated


def upgraded_change(row: Any) -> Any:
    """The same for a line of corrections. What has the wrong shape is left for its reader to refuse."""
    if not (isinstance(row, dict) and isinstance(row.get("clips"), list)):
        return row
    return row | {"clips": [_with_trigger_words(c) if isinstance(c, dict) else c for c in row["clips"]]}


def _with_trigger_words(row: dict[str, Any]) -> dict[str, Any]:
    """They were once named by the signature alone, and each later prefix went in front of the others."""
    if "trigger_words" in row:
        return row
    with suppress(ValueError):
        if parts := _TRIGGER_WORDS.findall(str(row.get("signature"))):
            return row | {"trigger_words": " ".join(map(json.loads, reversed(parts)))}
    return row


def is_by_earlier_model(stored: str, signature: str, earlier_models: Collection[str]) -> bool:
    """Whether the `stored` signature is that of one of `earlier_models`, with the same settings otherwise."""
    model = stored.split("|")[0]
    if model == signature.split("|")[0] or model.removeprefix("model:") not in earlier_models:
        return False
    # Since there are two kinds of built-in model, each carries on only the files of its own kind.
    if model != f"model:{_BEFORE_ANY_VLM}" and ("|vlm:" in stored) != ("|vlm:" in signature):
        return False
    return _NETWORKS.sub("", stored) == _NETWORKS.sub("", signature)


def may_lack_scenes(row: Mapping[str, Any]) -> bool:
    """Whether this last line of a results file may not be the last of its video.

    Early files do not count scenes. A video's were written at once, so only the last video can lack any.
    """
    return row.get("scene") is not None and row.get("scene_count") is None and row.get("error") is None


def values_before_their_keys(
    begun: Mapping[str, Any], keys: Collection[str], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """For those recipe `keys` that a run was `begun` without, the values by which it carries on as it was."""
    before = {**defaults, **_BEFORE_THEIR_KEYS}
    return {key: before[key] for key in keys if key not in begun}


def values_before_retention(begun: Mapping[str, Any], keys: Collection[str]) -> dict[str, Any] | None:
    """For a fine-tuning run `begun` before it could be held near its start: its values of those `keys`."""
    return None if "retention" in begun else {key: begun.get(key, 0.0) for key in keys}


def early_receipt(journal: Path) -> tuple[Path, list[str]]:
    """Where a run with failures once listed the SHA-256 hashes of its output files, and those hashes."""
    file = journal.with_suffix(".sha256")
    try:
        return file, file.read_text().split()
    except (OSError, ValueError):
        return file, []


def early_caption_files(work_folder: Path) -> tuple[Path, dict[str, str]]:
    """Where a training set once listed its caption files, and the start of each one's SHA-256 hash."""
    file = work_folder / "written.json"
    try:
        return file, dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return file, {}


def upgraded_shot(shot: dict[str, Any], measured: Mapping[str, str | None]) -> dict[str, Any]:
    """The `shot` of a manifest's line, which once named its source by path alone.

    `measured` has the fingerprint of each path, as the set's journal of shots gives it.
    """
    return shot if "fingerprint" in shot else shot | {"fingerprint": measured.get(shot.get("source", ""))}


def early_xmp_name(video: Path) -> str:
    """Sidecars were once named without the video's extension."""
    return f"{video.stem}.xmp"


def with_tag_lists(xmp: bytes) -> bytes:
    """An early sidecar, whose keywords were only in `dc:subject`, with them where photo managers look."""
    found = re.search(rb"<dc:subject>\s*<rdf:Bag>(.*)</rdf:Bag>\s*</dc:subject>", xmp, re.DOTALL)
    if not found or b"<digiKam:TagsList" in xmp:
        return xmp
    lists = (
        b'<digiKam:TagsList xmlns:digiKam="http://www.digikam.org/ns/1.0/">'
        b"<rdf:Seq>%b</rdf:Seq></digiKam:TagsList>"
        b'<lr:hierarchicalSubject xmlns:lr="http://ns.adobe.com/lightroom/1.0/"><rdf:Bag>%b</rdf:Bag>'
        b"</lr:hierarchicalSubject>"
    )
    return xmp[: found.end()] + lists % (found[1], found[1]) + xmp[found.end() :]


def upgraded_measurement(facts: Mapping[str, Any], seconds: float) -> dict[str, Any]:
    """What a set's journal holds of a shot of so many `seconds`. A clip was once its whole shot."""
    return {"shot_seconds": seconds, "frames": None, "cleaning": {}, **facts}


def early_set_settings(
    journal: Path,
    lines: Sequence[Mapping[str, Any]],
    clips: Iterable[tuple[str, Mapping[str, Any], Fraction, tuple[int, int]]],
) -> dict[str, Any] | None:
    """The settings of a set that is older than its file of settings. None if there is no such set.

    `lines` are the manifest's, and `clips` has each clip's stem, `shot`, frame rate and size. Such a set
    has shots of any length, cropped to the size if one was given.
    """
    signatures = [line["signature"] for line in lines]
    with suppress(OSError):
        signatures += re.findall(r'"signature": "([^"]*)"', journal.read_text(errors="replace"))
    plans = [found for signature in signatures if (found := _EARLY_PLAN.fullmatch(signature))]
    shots = [line["shot"] for line in lines if isinstance(line.get("shot"), dict)]
    if not plans and all("cleaning" in shot for shot in shots):
        return None
    longest, sensitivity = map(float, plans[-1].groups()) if plans else (10.0, 1.0)
    guesses = (_early_rate_and_size(*clip) for clip in islice(clips, _CLIPS_TRIED))
    rate, sides = next(filter(None, guesses), (None, ()))
    return {
        "frame_rate": rate,
        "lengths": {"counts": (), "shortest": min(longest, 1), "longest": longest, "for_trainer": False},
        "size": {"sides": sides, "crop": True},
        "sensitivity": sensitivity,
    }


def _early_rate_and_size(
    stem: str, shot: Mapping[str, Any], rate: Fraction, size: tuple[int, int]
) -> tuple[Fraction | None, tuple[int, ...]] | None:
    """`--fps` and `--size` were stored only in the hash that ends a clip's name."""
    sizes = [(), size, *((side,) for side in range(min(size), 8193, 2))]
    for asked_rate, sides in product((None, rate), sizes):
        content = f"{shot.get('fingerprint')} {shot.get('start')} {shot.get('end')} {asked_rate} {sides} 1"
        if stem.endswith(hashlib.sha256(content.encode()).hexdigest()[:10]):
            return asked_rate, sides
    return None

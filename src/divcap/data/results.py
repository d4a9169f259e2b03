"""divcap's own JSON Lines results, read back into `CaptionSet`s."""

import os
from collections.abc import Iterator

from divcap.data.corrections import Corrections
from divcap.data.result_rows import iter_rows
from divcap.results import CaptionSet


def read_results(
    path: str | os.PathLike[str], *, unfinished_ok: bool = False, corrected: bool = True
) -> list[CaptionSet]:
    """Every line of a results file, those that report an error included."""
    return list(iter_results(path, unfinished_ok=unfinished_ok, corrected=corrected))


def iter_results(
    path: str | os.PathLike[str], *, unfinished_ok: bool = False, corrected: bool = True
) -> Iterator[CaptionSet]:
    """The same as `read_results`, holding one line in memory at a time.

    With `unfinished_ok`, a last line that a killed or still running writer left half written is skipped.
    A person's corrections are applied, unless `corrected` is False. Whoever writes the lines back to their
    file reads them that way. A video that was moved together with the file has its new `path`.
    """
    results = (result for _, result in iter_rows(path, unfinished_ok=unfinished_ok))
    yield from map(Corrections(path).apply, results) if corrected else results

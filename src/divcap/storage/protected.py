"""Files that no output may replace, whatever the options."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from divcap.data.corrections import CORRECTIONS_SUFFIX
from divcap.errors import UsageError
from divcap.storage.files import WORK_FOLDER

SET_ASIDE_SUFFIX = ".set-aside"


def real_paths(names: Iterable[Path | str | None]) -> set[Path]:
    return {Path(os.path.realpath(name)) for name in names if name and "\0" not in str(name)}


def check_not_protected(output: Path, inputs: Collection[Path]) -> None:
    """Raise if `output` is one of `inputs`, which are `real_paths`, or a record of a person's work."""
    for file in real_paths([output]):
        if file in inputs:
            raise UsageError(f"{output} is both an input and the output")
        if (
            file.name.lower().endswith((CORRECTIONS_SUFFIX, SET_ASIDE_SUFFIX))
            or file.parent.name == WORK_FOLDER
        ):
            raise UsageError(f"{output} is where divcap keeps corrections or records; choose another output")

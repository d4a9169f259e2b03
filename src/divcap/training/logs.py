"""The training log: a CSV file with a row for each epoch, and TensorBoard events if asked for."""

import csv
import io
from pathlib import Path
from typing import Any

from divcap.errors import UsageError
from divcap.storage.files import write_atomically

LOG = "log.csv"


class Log:
    def __init__(self, folder: Path, *, tensorboard: bool) -> None:
        self._folder = folder
        self._writer_class: Any = None
        if tensorboard:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError as error:
                raise UsageError(
                    "recipe key 'tensorboard' needs that package: pip install tensorboard"
                ) from error
            self._writer_class = SummaryWriter

    def write(self, history: list[dict[str, float]]) -> None:
        """Call it after each epoch, with all epochs so far."""
        text = io.StringIO()
        table = csv.DictWriter(text, list({key: None for row in history for key in row}), lineterminator="\n")
        table.writeheader()
        table.writerows(history)
        write_atomically(self._folder / LOG, text.getvalue())
        if self._writer_class:
            with self._writer_class(self._folder / "tensorboard") as events:
                for name, value in history[-1].items():
                    events.add_scalar(name, value, len(history))

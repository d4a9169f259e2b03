"""Another VLM's scores: its own confidence, until a user's labelled captions calibrate them."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from statistics import mean

from pydantic import BaseModel, Field

from divcap.errors import ModelError
from divcap.inference.calibration import Calibration, Logistic
from divcap.inference.types import Candidate
from divcap.storage.files import write_atomically

CALIBRATION_FORMAT = 1
# A caption passes if the VLM would sooner say yes than no. No other bar means the same for every VLM.
UNCALIBRATED = Calibration(min_score=0.5, min_sentence_score=0.5, is_uncalibrated=True)

_LARGEST_FILE = 2**20


class OwnCalibration(BaseModel, allow_inf_nan=False):
    """p(true) = sigmoid(`weight` · the VLM's log-odds + `bias`), for the VLM with the fingerprint `vlm`."""

    format: int = CALIBRATION_FORMAT
    vlm: str
    weight: float
    bias: float
    min_score: float = Field(ge=0, le=1)

    @classmethod
    def fitted(cls, vlm: str, verdicts: Sequence[float], labels: Sequence[bool]) -> "OwnCalibration":
        """The bar is the share of true captions, so that one passes if the VLM's verdict speaks for it."""
        logistic = Logistic.fitted([Candidate("", {"verdict": verdict}) for verdict in verdicts], labels)
        weight = logistic.weights["verdict"]
        if weight <= 0:
            raise ModelError("this VLM's verdicts do not tell the true captions from the false ones")
        min_score = round(max(mean(labels), UNCALIBRATED.min_score), 2)
        return cls(vlm=vlm, weight=weight, bias=logistic.bias, min_score=min_score)

    @property
    def calibration(self) -> Calibration:
        logistic = Logistic(weights={"verdict": self.weight}, bias=self.bias)
        bar = self.min_score
        return Calibration(own=logistic, given=logistic, min_score=bar, min_sentence_score=bar)

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.weight, self.bias, self.min_score)).encode()).hexdigest()[:8]

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=2) + "\n")


def read_calibration(path: Path, vlm: str) -> OwnCalibration:
    """Raises ModelError unless it was made for the VLM with the fingerprint `vlm`."""
    try:
        with path.open("rb") as file:
            stored = OwnCalibration.model_validate(json.loads(file.read(_LARGEST_FILE)))
    except OSError as error:
        raise ModelError(f"{path}: cannot read: {error.strerror or error}") from error
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path}: not a file from `divcap calibrate`") from error
    if stored.format > CALIBRATION_FORMAT:
        raise ModelError(f"{path}: made by a later divcap; upgrade divcap")
    if stored.vlm != vlm:
        raise ModelError(
            f"{path}: made for another VLM ({stored.vlm}, not {vlm}); run `divcap calibrate` again"
        )
    return stored

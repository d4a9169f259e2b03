import pytest
from batch.conftest import divcap  # noqa: F401
from detectors import write_detector, write_video_model


@pytest.fixture(scope="session")
def tiny_detector(tmp_path_factory):
    return write_detector(tmp_path_factory.mktemp("tiny") / "detector")


@pytest.fixture(scope="session")
def tiny_motion(tmp_path_factory):
    return write_video_model(tmp_path_factory.mktemp("tiny") / "motion")

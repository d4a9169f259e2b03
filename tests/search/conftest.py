from batch.conftest import divcap  # noqa: F401

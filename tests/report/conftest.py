from batch.conftest import divcap  # noqa: F401
from report.browsing import browser, page  # noqa: F401

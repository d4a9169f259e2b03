"""Results as HTML: a report in one file, and one caption set in a notebook."""

from divcap.report.cards import notebook_html
from divcap.report.document import make_report

__all__ = ["make_report", "notebook_html"]

"""All that is known of what earlier releases stored. Other modules see today's forms only.

It imports next to nothing, so that even the readers in `data` can use it.
"""

from typing import Any

# The built-in models of earlier releases, whose results files today's built-in ones carry on.
EARLIER_BUILT_IN_MODELS = ("61ae64939c52",)
# Release 0.1.0 stored no bar with its checked results.
_BAR_OF_EARLY_CHECKED_RESULTS = 0.8


def upgraded_result(row: dict[str, Any]) -> dict[str, Any]:
    """A line of a results file, with the fields that it would have today."""
    signature = row.get("signature")
    if "min_score" in row or not isinstance(signature, str) or row.get("error") is not None:
        return row
    is_checked = "|vlm:" in signature
    return row | {"min_score": _BAR_OF_EARLY_CHECKED_RESULTS if is_checked else None}

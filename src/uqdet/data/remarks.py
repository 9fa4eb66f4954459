"""Remarks on the input. Readers return them as text, and only the functions that users call log them."""

import logging
from collections.abc import Iterable


def log_remarks(remarks: Iterable[str]) -> None:
    """As warnings of the `uqdet` logger, each once."""
    for remark in dict.fromkeys(remarks):
        logging.getLogger("uqdet").warning("warning: %s", remark)

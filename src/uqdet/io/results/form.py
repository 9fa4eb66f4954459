"""The form of scores and variances in JSON and CSV. Each detection bears it, since users filter and join such files."""

import json
from collections.abc import Sequence
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.tables.provenance import Form, Provenance

FORM_FIELD = "uqdet_form"


def form_field(provenance: Provenance) -> dict[str, Any]:
    """The value of FORM_FIELD for these detections. Empty if nothing was corrected."""
    return provenance.form.model_dump(exclude_defaults=True) if provenance.form else {}


def form_of(values: Sequence[Any], where: str) -> Form | None:
    """Read the one Form that the detections' values of FORM_FIELD state, which may be JSON text.

    None if no detection has the field.
    """
    if not any(values):
        return None
    try:
        parsed = (json.loads(each) if each and isinstance(each, str) else each for each in values)
        first, *others = (Form.model_validate(each or {}) for each in parsed)
    except (ValueError, RecursionError):
        raise UqdetError(f"{where}: the field {FORM_FIELD} is damaged. Write the file again.") from None
    for other in others:
        if keys := [key for key, value in first if getattr(other, key) != value]:
            raise UqdetError(
                f"{where} joins detections made with {first.option(keys[0])} and as with {other.option(keys[0])}. "
                "Make all in the same way."
            )
    return first

"""COCO's dicts and lists reach the readers as a file, so that they get every check that a file gets."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from uqdet.core.errors import UqdetError


@contextmanager
def as_json_file(content: object, name: str) -> Iterator[Path]:
    """A message about the file speaks of `name`."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "given.json"
        try:
            path.write_text(json.dumps(content, default=_to_list))
        except (TypeError, ValueError) as error:
            raise UqdetError(f"{name}: {error}. COCO's dicts hold numbers, text, lists and arrays.") from None
        try:
            yield path
        except UqdetError as error:
            raise UqdetError(str(error).replace(str(path), name)) from None


def _to_list(value: object) -> object:
    # A field that no reader looks at may hold anything, such as the bytes of a mask.
    return value.tolist() if hasattr(value, "tolist") else None

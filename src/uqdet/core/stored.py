"""What uqdet stores as JSON with a format version: in a file of its own, or in the metadata of a larger one."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from uqdet.core.errors import UqdetError


class Stored(BaseModel):
    """Plain data, so that its file is its JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Format:
    """One kind of stored JSON. Every version up to `version` can be read."""

    kind: str
    """For messages, as in "a calibration file"."""
    version: int
    advice: str
    """What to do about a file that is missing or damaged."""
    mark: str = ""
    """If given, the JSON starts with it as its `format`, by which the file is told from any other."""

    def stamped(self, content: dict[str, Any]) -> dict[str, Any]:
        return ({"format": self.mark} if self.mark else {}) | {"format_version": self.version, **content}

    def is_marked(self, path: Path) -> bool:
        """Whether this file has the `mark`. Only its start is read, since it may be a large file of another kind."""
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return f'"{self.mark}"'.encode() in file.read(200)

    @contextmanager
    def opened(self, path: Path, text: str | bytes | None = None) -> Iterator[dict[str, Any]]:
        """Yield the content without its version. What the block fails to build from it is reported as damage.

        `text` is the JSON, where it is only a part of the file at `path`.
        """
        try:
            content = json.loads(path.read_bytes() if text is None else text)
        except OSError as error:
            raise UqdetError(f"{path} cannot be read: {error.strerror}. {self.advice}") from None
        except (ValueError, RecursionError):
            cause = "is not JSON, or is cut short" if text is None else "is damaged: its description is not JSON"
            raise UqdetError(f"{path} {cause}. {self.advice}") from None
        if not isinstance(content, dict) or "format_version" not in content:
            raise UqdetError(f"{path} is not {self.kind}. {self.advice}")
        self._require_readable(path, content.pop("format_version"))
        if self.mark and content.pop("format", None) != self.mark:
            raise UqdetError(f"{path} is not {self.kind}. {self.advice}")
        try:
            yield content
        except ValidationError as error:
            problem = error.errors()[0]
            where = f" at {'.'.join(map(str, problem['loc']))}" if problem["loc"] else ""
            raise UqdetError(f"{path} is damaged{where}: {problem['msg'].rstrip('.')}. {self.advice}") from None
        except (ValueError, KeyError, TypeError, AttributeError, RuntimeError):
            raise UqdetError(f"{path} is damaged: its parts do not fit together. {self.advice}") from None

    def _require_readable(self, path: Path, found: object) -> None:
        if not isinstance(found, int):
            raise UqdetError(f"{path} is damaged: its format version is {found!r:.40}, and must be an integer.")
        if found > self.version:
            raise UqdetError(
                f"{path} has format version {found}, and this uqdet reads up to version {self.version}. Upgrade uqdet."
            )

"""Results of frozen layers, kept on disk. A file is named by all that went into it, so deleting one only costs time."""

import hashlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

Values = dict[str, Any]
"""Tensors, and what JSON can hold."""
_BYPASSED = ContextVar("bypassed", default=False)


@contextmanager
def bypassing_caches() -> Iterator[None]:
    """In this thread, everything is computed as it would be for a new image."""
    token = _BYPASSED.set(True)
    try:
        yield
    finally:
        _BYPASSED.reset(token)


def digest(parts: Iterable[Tensor | bytes | str]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            hashed.update(str(part.shape).encode())
            hashed.update(part.detach().cpu().contiguous().numpy().data)
        else:
            hashed.update(part.encode() if isinstance(part, str) else part)
    return hashed.hexdigest()[:32]


def code_of(file: str, *modules: ModuleType) -> list[bytes]:
    """The source of a file and of some modules, for a digest."""
    return [Path(str(each)).read_bytes() for each in (file, *(module.__file__ for module in modules))]


class FrozenCache:
    """A folder of results, by layers and image. Once it holds `limit_bytes`, nothing more is added."""

    def __init__(self, folder: Path, limit_bytes: float) -> None:
        self.folder = folder
        self._room = limit_bytes - sum(path.stat().st_size for path in folder.glob("*/*.safetensors"))

    def get(self, layers: str, image: str, compute: Callable[[], Values], device: torch.device) -> Values:
        """Read a result, or compute and store it. `layers` and `image` are digests."""
        if _BYPASSED.get():
            return compute()
        path = self.folder / layers / f"{image}.safetensors"
        with suppress(FileNotFoundError, SafetensorError), safe_open(path, framework="pt") as file:
            tensors = {name: file.get_tensor(name).to(device) for name in file.keys()}  # noqa: SIM118
            return json.loads(file.metadata()["others"]) | tensors
        values = compute()
        if self._room > 0:
            self._write(values, path)
        return values

    def _write(self, values: Values, path: Path) -> None:
        tensors = {
            name: value.to("cpu", copy=True).contiguous() for name, value in values.items() if isinstance(value, Tensor)
        }
        others = {name: value for name, value in values.items() if name not in tensors}
        content = save(tensors, {"others": json.dumps(others)})
        path.parent.mkdir(parents=True, exist_ok=True)
        # A name of its own, since two experiments may write the same result at once.
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".partial", delete=False) as partial:
            partial.write(content)
            partial.flush()
            os.fsync(partial.fileno())
        Path(partial.name).replace(path)
        self._room -= len(content)

"""A command never writes over what it reads."""

from pathlib import Path

from uqdet.api.reading import is_path
from uqdet.core.errors import UqdetError
from uqdet.core.files import require_writable


def output_file(out: str | Path, *inputs: object) -> Path:
    path = Path(out).expanduser()
    if path.is_dir():
        raise UqdetError(f"{path} is a folder. Give the name of a file to write.")
    for given in (Path(str(each)).expanduser() for each in inputs if is_path(each)):
        if path.exists() and given.exists() and path.samefile(given):
            raise UqdetError(f"{path} is one of the inputs, and would be overwritten. Give another name.")
    require_writable(path.parent)
    return path

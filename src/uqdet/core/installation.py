"""Which uqdet is installed: its version, and what `uqdet-slim` leaves out."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from uqdet.core.errors import UqdetError

__version__ = "0.3.0"

NOT_IN_SLIM = {
    "torch": "torch>=2.11",
    "torchvision": "torchvision>=0.26",
    "dvc": "dvc>=3.67,<4",
    "sklearn": "scikit-learn>=1.4",
    "huggingface_hub": "huggingface_hub>=0.30",
}
"""The requirements of `uqdet` alone, by the module that each brings."""
EXTRAS = {"onnx": "onnx>=1.16", "torchmetrics": "torchmetrics>=1.4"}
"""The requirements that only an extra of that name installs."""


class MissingPackageError(UqdetError, ImportError):
    """Only the full installation, or an extra, can do this."""

    def __init__(self, missing: str) -> None:
        # The packages by name, and not `uqdet`: that needs an address, and would share its files with uqdet-slim.
        packages = " ".join(f'"{requirement}"' for requirement in NOT_IN_SLIM.values())
        advice = f"which uqdet-slim leaves out. For all of uqdet, run: pip install {packages}"
        if missing in EXTRAS:
            advice = f'which is optional. Run: pip install "{EXTRAS[missing]}"'
        super().__init__(f"this needs {missing}, {advice}")


def require_dvc() -> None:
    if find_spec("dvc") is None:
        raise MissingPackageError("dvc")


def require_git() -> None:
    if shutil.which("git") is None:
        raise UqdetError("git is not installed, and a study needs it. Install it.")


@contextmanager
def naming_missing_packages() -> Iterator[None]:
    """Turn a failed import of an extra, or of what uqdet-slim leaves out, into one line that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in NOT_IN_SLIM | EXTRAS:
            raise
        raise MissingPackageError(error.name) from None

"""Where on this machine a URL or a path from params.yaml lies."""

import hashlib
import re
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from urllib.request import url2pathname

from uqdet.core.files import study_root


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def local_path(location: str) -> Path:
    """A URL's copy in `.downloads/`, or the path itself. A relative path starts at the study's folder."""
    if is_url(location):
        name = re.sub(r"[^\w.-]", "_", PurePosixPath(urlsplit(location).path).name).strip(".")[-100:] or "download"
        return study_root() / ".downloads" / hashlib.sha256(location.encode()).hexdigest()[:12] / name
    if location.startswith("file://"):
        location = url2pathname(urlsplit(location).path)
    return study_root() / Path(location).expanduser()

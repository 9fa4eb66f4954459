"""Stage `code`: list the source files that each kind of stage runs, with their hashes, in `data/code/`.

A stage depends on its list, so it reruns exactly when code that it imports has changed. The lists in
`data/code/own/` do the same for the user's own files.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from uqdet.core.errors import some
from uqdet.core.files import files_within, write_json, write_text
from uqdet.core.installation import __version__
from uqdet.core.methods import content_digest
from uqdet.core.params import Params, read_yaml
from uqdet.models.params import Model
from uqdet.study.stages.declared import declared_stages
from uqdet.study.stages.own_files import own_listing

PACKAGE = Path(__file__).parents[2]
CODE = Path("data/code")
OWN = CODE / "own"
_NO_FILE = "none\n"
"""The text of a list without files, since DVC warns of a dep that is empty."""
VERSION_FILE = Path("uqdet-version.json")

_OWN_MODULES = (
    *("code", "synthetic", "download", "prepare", "split", "train", "infer", "derive", "shifts", "results"),
    *("autoencoder", "own_analysis", "losses", "summary", "claims", "report"),
)
_SHARED_MODULES = {"base": "train", "study_base": "train", "study_train": "train", "study_infer": "infer"}
# Parsing each module would add up to half a second to every stage. A test holds this against a real parser.
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from (uqdet\S*) import (\([^)]*\)|.*)|import (uqdet[\w.]*))")
_FILE_NAME = re.compile(r"""["']([\w-]+\.\w+)["']""")


def stage_module(stage: str, values: Mapping[str, Any]) -> str:
    """The module whose `run` is the stage. `values` are those of params.yaml."""
    if "study" in values and stage != "code":  # of segmentation, depth or classes, with a dvc.yaml of its own
        return f"uqdet.study.stages.pixels.{stage}"
    name = _SHARED_MODULES.get(stage, stage)
    return f"uqdet.study.stages.{name if name in _OWN_MODULES else 'analysis'}"


def entry_modules(stage: str, values: Mapping[str, Any]) -> list[str]:
    """The stage's module, and those that it imports by a name: the study's architecture, or its own analysis."""
    module, model = stage_module(stage, values), values.get("model")
    architecture = model.get("architecture", Model().architecture) if isinstance(model, dict) else None
    to_infer = [f"uqdet.models.{architecture}.detector", f"uqdet.inference.{architecture}.predictor"]
    by_name = {"train": to_infer[:1], "analysis": [f"uqdet.analysis.{stage}"]}
    by_name |= dict.fromkeys(["infer", "derive", "shifts"], to_infer)
    return [module, *by_name.get(module.removeprefix("uqdet.study.stages."), [])]


class Source:
    """The package's source files and their imports. Each file is parsed once."""

    def __init__(self) -> None:
        self._read: dict[Path, tuple[str, set[Path]]] = {}
        self._modules_in = cache(_modules_in)

    def listing(self, stage: str, values: Mapping[str, Any]) -> str:
        """A line for each file that the stage uses, directly or not: its hash and its path in the package."""
        return self.listing_of(*entry_modules(stage, values))

    def listing_of(self, *modules: str) -> str:
        waiting = {file for module in modules for file in self._files_of(module)}
        hashes = {}
        while waiting:
            if (file := waiting.pop()) not in self._read:
                self._read[file] = content_digest(file), self._used_by(file, file.read_text(encoding="latin-1"))
            hashes[file], used = self._read[file]
            waiting |= used - hashes.keys()
        by_name = {file.relative_to(PACKAGE).as_posix(): digest for file, digest in hashes.items()}
        return "".join(f"{digest} {name}\n" for name, digest in sorted(by_name.items()))

    def _used_by(self, file: Path, text: str) -> set[Path]:
        """The modules that it imports anywhere, and the files beside it that it names, such as "page.html"."""
        modules = set()
        for package, names, module in _IMPORT.findall(text):
            modules |= {module} if module else {f"{package}.{name}" for name in re.findall(r"\w+", names)}
        named = set(filter(Path.is_file, map(file.with_name, _FILE_NAME.findall(text))))
        if named:
            named &= set(files_within(file.parent))  # a stray file such as "Thumbs.db" is named too
        return named | {each for module in modules for each in self._files_of(module)}

    def _files_of(self, dotted: str) -> Iterator[Path]:
        """The files that importing this name runs, without the version number and the public names' `__init__.py`."""
        if dotted.startswith("uqdet.core.installation"):
            return
        folder = PACKAGE
        for part in dotted.split(".")[1:]:
            if (file := self._modules_in(folder).get(part)) is None:
                return
            yield file
            if file.name != "__init__.py":
                return
            folder = file.parent


def run(params: Params) -> None:
    record_code()


def record_code() -> None:
    """Write the list of each `data/code/<stage>` that dvc.yaml names, and the version of uqdet if the code is new."""
    values = read_yaml(Path("params.yaml"))
    listings = _listings([dep for stage in declared_stages(values).values() for dep in stage.deps], values)
    changed: set[str] = set()
    for path, listing in listings.items():
        if (before := _stored(path)) != listing:
            lines = listing.removeprefix(_NO_FILE).splitlines()
            changed |= {line.partition(" ")[2] for line in lines if before and line not in before}
            write_text(path, listing)
    for path in set(OWN.glob("*")) - listings.keys():  # of a variant that was removed
        path.unlink()
    if changed:
        print(f"changed code: {some(sorted(changed))}")
    ours = "".join(listing for path, listing in listings.items() if path.parent == CODE)
    digest = hashlib.sha256(ours.encode()).hexdigest()[:16]
    with suppress(ValueError, KeyError, TypeError):
        if json.loads(_stored(VERSION_FILE))["code"] == digest:
            return
    write_json(VERSION_FILE, {"uqdet": __version__, "code": digest})


def refresh_code(deps: list[Path], values: Mapping[str, Any]) -> None:
    """Rewrite the lists if one of these deps is outdated, as after `--downstream` or `--single-item` skipped `code`.

    DVC hashes a stage's deps again when it has ended, and so records it under the code that really ran.
    """
    if any(_stored(path) != listing for path, listing in _listings(deps, values).items()):
        record_code()


def _listings(deps: list[Path], values: Mapping[str, Any]) -> dict[Path, str]:
    """The up-to-date text of each of the deps that is a list of code."""
    source = Source()
    makers: dict[Path, Callable[[str, Mapping[str, Any]], str]] = {
        CODE: source.listing,
        OWN: partial(own_listing, list_module=source.listing_of),
    }
    return {dep: makers[dep.parent](dep.name, values) or _NO_FILE for dep in sorted(set(deps)) if dep.parent in makers}


def _stored(path: Path) -> str:
    return path.read_text(encoding="utf-8") if path.exists() else ""


def _modules_in(folder: Path) -> dict[str, Path]:
    """The file of each module and package, by name.

    From a listing, since `is_file` finds labels.py for the class `Labels` where the file system ignores case.
    """
    children = list(folder.iterdir())
    packages = {child.name: child / "__init__.py" for child in children if (child / "__init__.py").exists()}
    return {child.stem: child for child in children if child.suffix == ".py"} | packages

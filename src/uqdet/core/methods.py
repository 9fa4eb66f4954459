"""The registry of methods: uqdet's own, and those that a study adds in `methods/`.

A study's method NAME is in `methods/NAME.py`. So a file runs only when something names it, and the files that a stage
uses can be listed without running any. Only the study in the working directory is ever looked at.
"""

import ast
import hashlib
import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType
from typing import Any, Generic, TypeVar

from uqdet.core.errors import UqdetError
from uqdet.core.files import study_root

T = TypeVar("T")
Defined = TypeVar("Defined")

METHODS = Path("methods")
NAME = r"[A-Za-z][A-Za-z0-9_]{0,63}"
_PACKAGE = "_uqdet_methods_"
"""With a hash of its path, the name under which a study's `methods/` is imported."""


@dataclass(frozen=True)
class Method(Generic[T]):
    name: str
    title: str
    """For tables and plots."""
    value: T
    """The function, or an instance of the class."""
    digest: str | None = None
    """Of a study's file and the files that it imports. None for uqdet's own methods."""


class Kind(Generic[T]):
    """One kind of method, and the decorator that adds one: `@fusion("median", title="Median")`.

    It takes a subclass of `base`, or without one a function.
    """

    def __init__(self, noun: str, base: type | None = None) -> None:
        self.noun, self._base = noun, base
        self.own: dict[str, Method[T]] = {}
        """uqdet's own, in the order in which they were added."""
        self._added: dict[Path, Method[T]] = {}

    def __call__(self, name: str, *, title: str | None = None) -> Callable[[Defined], Defined]:
        if not (isinstance(name, str) and isinstance(title, str | None)):
            raise UqdetError(f'a {self.noun} needs its name in quotes, as in ("NAME", title="TITLE").')
        caller = sys._getframe(1).f_globals

        def add(defined: Any) -> Any:
            if self._base and not (inspect.isclass(defined) and issubclass(defined, self._base)):
                raise UqdetError(f"a {self.noun} must be a subclass of {self._base.__name__}.")
            value = defined() if self._base else defined
            shown = name if title is None else title
            if caller["__name__"].startswith("uqdet."):
                self.own[name] = Method(name, shown, value)
            elif caller["__name__"].startswith(_PACKAGE):  # else the user's own test imports it
                file = Path(caller["__file__"])
                self._require_free(name, file)
                self._added[file] = Method(name, shown or name, value, method_digest(name))
            return defined

        return add

    def __getitem__(self, name: str) -> Method[T]:
        """A study's method is loaded on first use."""
        if name in self.own:
            if (file := _file_in_study(name)) and _mentions(file, name):
                raise UqdetError(f"{method_file(name)}: {name} is the name of a {self.noun} of uqdet's. Rename yours.")
            return self.own[name]
        if (file := _file_in_study(name)) is None:
            raise UqdetError(self._missing(name))
        if file not in self._added:
            self._load(file)
        if file not in self._added:
            raise UqdetError(f"{method_file(name)} adds no {self.noun} named {name}. See docs/own-method.md.")
        return self._added[file]

    def stored(self, name: str, digest: str | None) -> Method[T]:
        """The method as it was when a file recorded this digest. Another version would give other numbers."""
        known = (each for each in self._added.values() if (each.name, each.digest) == (name, digest))
        if (method := next(known, None) or self[name]).digest != digest and digest is not None:
            raise UqdetError(
                f"this was made with another version of the {self.noun} in {method_file(name)}. Restore that version, "
                "or make it anew with `dvc repro`. A running Python keeps the version that it loaded first."
            )
        return method

    def _require_free(self, name: str, file: Path) -> None:
        if name in self.own:
            raise UqdetError(f"{name} is the name of a {self.noun} of uqdet's. Choose another.")
        if file != method_file(name).absolute():
            raise UqdetError(f"only {method_file(name)} may add the name {name}. Name a method as its file.")
        if file in self._added:
            raise UqdetError(f"this file adds the {self.noun} {name} twice. Give each a file of its own.")

    def _load(self, file: Path) -> None:
        package = _PACKAGE + hashlib.sha256(bytes(file.parent)).hexdigest()[:12]
        if package not in sys.modules:
            spec = ModuleSpec(package, None, is_package=True)
            spec.submodule_search_locations = [str(file.parent)]
            sys.modules[package] = module_from_spec(spec)
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        sys.path_importer_cache.pop(str(file.parent), None)  # it may not list a file that is new
        try:
            with naming_method_files():
                importlib.import_module(f"{package}.{file.stem}")
        except BaseException:
            self._added.pop(file, None)
            raise

    def _missing(self, name: str) -> str:
        if not re.fullmatch(NAME, name):
            return f"{name!r:.80} is no name of a {self.noun}. Use letters, digits and _, and start with a letter."
        if not _is_study():
            return f"the {self.noun} {name} is not uqdet's own. Run this in the study that has {method_file(name)}."
        others = f", or choose from {', '.join(self.own)}" if self.own else ""
        return _left_behind(method_file(name)) or f"there is no {self.noun} {name}. Write {method_file(name)}{others}."


def method_file(name: str) -> Path:
    return METHODS / f"{name}.py"


def method_files(name: str) -> list[Path]:
    """The study's file of that name, and the files in `methods/` that it imports or names in quotes. None is run."""
    waiting, found = {method_file(name)} if _file_in_study(name) else set(), set()
    while waiting:
        found.add(file := waiting.pop())
        if file.suffix == ".py":
            waiting |= set(_used_by(file)) - found
    return sorted(found)


def content_digest(file: Path) -> str:
    """Of a source file. Git may check it out with either kind of line end."""
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16]


@contextmanager
def naming_method_files() -> Iterator[None]:
    """Turn an error that a study's own code raises, or that passes through it, into one line with its file and line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.walk_tb(error.__traceback__)
        places = [(frame.f_code.co_filename, line) for frame, line in frames if _is_added(frame.f_globals)]
        if isinstance(error, SyntaxError) and Path(error.filename or "").is_relative_to(METHODS.absolute()):
            places.append((str(error.filename), error.lineno or 1))
        if not places or isinstance(error, _MethodError):
            raise
        file, line = Path(places[-1][0]), places[-1][1]
        shown = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
        raise _MethodError(f"{shown.as_posix()}, line {line}: {_explained(error)}") from error


class _MethodError(UqdetError):
    """It names its file already."""


class _Source(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Never from bytecode, which misses an edit of the same length within a second."""
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PACKAGE) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Source(name, spec.loader.path)
        return spec


def _is_added(module: dict[str, Any]) -> bool:
    return str(module.get("__name__")).startswith(_PACKAGE)


def _explained(error: BaseException) -> str:
    if isinstance(error, UqdetError):
        return str(error)
    if isinstance(error, ImportError) and error.name:
        first, _, rest = error.name.partition(".")
        if first == METHODS.name or method_file(first).is_file():
            return "import a file of methods/ with a dot, as in `from .helpers import name`."
        for name in (rest, *re.findall(r"cannot import name '(\w+)'", str(error))):
            if first.startswith(_PACKAGE) and (advice := _left_behind(method_file(name.replace(".", "/")))):
                return advice
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    return re.sub(rf"{_PACKAGE}\w+", METHODS.name, f"{type(error).__name__}: {' '.join(text.split())}")


def _left_behind(file: Path) -> str | None:
    if (study_root() / file).is_file() and not file.is_file():
        return f"git does not track {file.as_posix()}, so this experiment's copy lacks it. Run `git add methods`."
    return None


def _is_study() -> bool:
    return Path("params.yaml").is_file() and Path("dvc.yaml").is_file()


def _file_in_study(name: str) -> Path | None:
    file = method_file(name)
    return file.absolute() if re.fullmatch(NAME, name) and file.is_file() and _is_study() else None


def _mentions(file: Path, name: str) -> bool:
    """Whether it seems to add that name. A helper may share its name with a method of uqdet's."""
    return re.search(rf"""\(\s*["']{name}["']""", file.read_text(encoding="latin-1")) is not None


def method_digest(name: str) -> str:
    return hashlib.sha256("".join(map(content_digest, method_files(name))).encode()).hexdigest()[:16]


def _used_by(file: Path) -> Iterator[Path]:
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except (SyntaxError, ValueError):  # loading it says so
        return
    for node in nodes:
        paths = []
        if isinstance(node, ast.ImportFrom) and 0 < node.level < len(file.parts):
            parts = node.module.split(".") if node.module else []
            for dotted in ([*parts, alias.name] for alias in node.names):
                stems = (file.parents[node.level - 1].joinpath(*dotted[: end + 1]) for end in range(len(dotted)))
                paths += [path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py"))]
        elif isinstance(node, ast.Constant) and re.fullmatch(r"([\w-]+/)*[\w-][\w.-]*\.\w+", str(node.value)):
            named = Path(str(node.value))
            paths = [named if named.is_relative_to(METHODS) else file.parent / named]
        for path in paths:
            with suppress(OSError):  # a text that is too long for a name
                if path.is_file():
                    yield path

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
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path, PureWindowsPath
from types import CodeType
from typing import Any, Generic, TypeVar

from uqdet.core.errors import UqdetError
from uqdet.core.files import files_within, study_root

T = TypeVar("T")
Defined = TypeVar("Defined")

METHODS = Path("methods")
NAME = r"[A-Za-z][A-Za-z0-9_]{0,63}"
_PACKAGE = "_uqdet_methods_"
"""A study's `methods/` is imported under this name, followed by a hash of its path."""


@dataclass(frozen=True)
class Method(Generic[T]):
    """An entry of the registry."""

    name: str
    title: str
    """For tables and plots."""
    value: T
    """The function, or an instance of the class."""
    digest: str | None = None
    """Its `method_digest` when it was loaded. None for uqdet's own methods."""


class Kind(Generic[T]):
    """One kind of method, and the decorator that adds one: `@fusion("median", title="Median")`.

    A study's method is a subclass of `base`, or without one a function, which is called with `arguments`.
    """

    def __init__(self, noun: str, base: type | None = None, arguments: Sequence[str] = ()) -> None:
        self.noun, self._base, self._arguments = noun, base, arguments
        self.own: dict[str, Method[T]] = {}
        """uqdet's own, in the order in which they were added."""
        self._added: dict[Path, Method[T]] = {}

    def __call__(self, name: str, *, title: str | None = None) -> Callable[[Defined], Defined]:
        if not (isinstance(name, str) and isinstance(title, str | None)):
            raise UqdetError(f'a {self.noun} needs its name in quotes, as in ("NAME", title="TITLE").')
        caller = sys._getframe(1).f_globals

        def add(defined: Any) -> Any:
            shown = name if title is None else title
            if caller["__name__"].startswith("uqdet."):
                self.own[name] = Method(name, shown, defined() if self._base else defined)
            elif caller["__name__"].startswith(_PACKAGE):  # else the user's own test imports it
                file = Path(caller["__file__"])
                self._require_free(name, file)
                self._added[file] = Method(name, shown or name, self._checked(defined), method_digest(name))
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

    def _checked(self, defined: Any) -> Any:
        """Return the function, or an instance of the class. Refuse one that could not be called as uqdet calls it.

        That error would come late, and from a line of uqdet's.
        """
        if self._base is None:
            if self._arguments and not _takes(defined, self._arguments):
                raise UqdetError(f"a {self.noun} must be a function that takes ({', '.join(self._arguments)}).")
            return defined
        if not (inspect.isclass(defined) and issubclass(defined, self._base)):
            raise UqdetError(f"a {self.noun} must be a subclass of {self._base.__name__}.")
        instance = defined()
        ours = next(base for base in defined.__mro__ if base.__module__.startswith("uqdet."))
        for name, function in inspect.getmembers(ours, inspect.isfunction):
            arguments = list(inspect.signature(function).parameters)
            if not (name.startswith("_") or _takes(getattr(instance, name), arguments[1:])):
                raise UqdetError(f"{defined.__name__}.{name} must be a method that takes ({', '.join(arguments)}).")
        return instance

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
    if not _file_in_study(name):
        return []
    waiting, found, present = {method_file(name)}, set(), files_within(METHODS)
    while waiting:
        found.add(file := waiting.pop())
        if file.suffix == ".py":
            waiting |= set(_used_by(file, present)) - found
    return sorted(found)


def method_digest(name: str) -> str:
    """A hash of all the files of a study's method, which tells its versions apart."""
    return hashlib.sha256("".join(map(content_digest, method_files(name))).encode()).hexdigest()[:16]


def content_digest(file: Path) -> str:
    """A hash of a source file without its kind of line end, since git may check it out with either."""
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
    """An error whose message names the method's file already."""


class _Source(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Compile the source, and never read bytecode, which misses an edit of the same length within a second."""
        if b"\0" in (source := self.get_data(self.path)):  # PowerShell writes UTF-16
            raise SyntaxError("the file is not in UTF-8. Save it with that encoding.", (self.path, 1, 0, ""))
        return compile(source, self.path, "exec", dont_inherit=True)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PACKAGE) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Source(name, spec.loader.path)
        return spec


def _takes(function: Any, arguments: Sequence[str]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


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
    """Advice on a file that the study has, and that an experiment's temporary copy lacks."""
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


def _used_by(file: Path, present: Sequence[Path]) -> Iterator[Path]:
    """Those of the `present` files that this one imports, or names in quotes."""
    try:
        nodes = ast.walk(ast.parse(file.read_bytes()))
    except (SyntaxError, ValueError):  # loading it says so
        return
    modules: set[Path] = set()
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules.update(_imported(node, file))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and "." in node.value:
            # The code may put folders before the name, or give a whole path. Either kind of slash divides it.
            named = [part for part in PureWindowsPath(node.value).parts if part != ".."][::-1]
            yield from (each for each in present if named and all(map(str.__eq__, named, each.parts[::-1])))
    yield from modules.intersection(present)


def _imported(node: ast.Import | ast.ImportFrom, file: Path) -> Iterator[Path]:
    """The files that an import may run. One without a dot finds the study's files once `sys.path` has their folder."""
    level, module = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
    for alias in node.names:
        parts = f"{module}.{alias.name}".strip(".").split(".")
        if level or parts[0] not in sys.stdlib_module_names:
            for root in file.parents[level - 1 : level] if level else file.parents:
                for stem in (root.joinpath(*parts[: end + 1]) for end in range(len(parts))):
                    yield from (stem / "__init__.py", stem.with_suffix(".py"))

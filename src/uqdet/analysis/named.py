"""What scores and analyses share: params.yaml names a study's own with their options, and a fault names its file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from uqdet.core.errors import UqdetError
from uqdet.core.methods import Kind, Method, method_file, naming_method_files
from uqdet.tables.detections import Detections


class Named:
    """The base of scores and analyses."""

    name: str
    title: str
    needs: Sequence[str] = ()
    """The columns of the detections that it reads and a detector may lack. Such a detector is skipped."""

    def check(self) -> None:
        """Refuse a study's class that cannot be used."""
        if not (isinstance(self.needs, list | tuple) and all(isinstance(each, str) for each in self.needs)):
            raise self.fault('`needs` must be a list of columns, as in ["score_var"].')

    def lacking(self, detections: Detections) -> str | None:
        """The reason to skip these detections, if they lack a column in `needs`."""
        return next((f"the detector gives no {column}" for column in self.needs if not detections.has(column)), None)

    def fault(self, problem: str) -> UqdetError:
        return UqdetError(f"{method_file(self.name).as_posix()}: {problem}")

    @contextmanager
    def running(self, where: str) -> Iterator[None]:
        """Wrap a call of a study's code, so that whatever it raises becomes one line that says `where`."""
        try:
            with naming_method_files():
                yield
        except UqdetError as error:
            is_lookup = isinstance(error.__cause__, KeyError)
            hint = " If only some variants have that column, list it in the class's `needs`." if is_lookup else ""
            raise UqdetError(f"{str(error).rstrip('.')} ({where}).{hint}") from error
        except Exception as error:  # raised by the call itself, as for a wrong signature
            raise self.fault(f"{type(error).__name__}: {error} ({where}).") from error


N = TypeVar("N", bound=Named)


def configured(method: Method[N], options: Mapping[str, Any] | None = None) -> N:
    """A new instance, in which the options replace the attributes of the class, already during its `__init__`."""
    attributes = {**(options or {}), "name": method.name, "title": " ".join(method.title.split())}
    with naming_method_files():
        instance: N = type(method.name, (type(method.value),), attributes)()
    vars(instance).update(attributes)  # a dataclass has set its defaults
    return instance


def named(kind: Kind[N], section: str, name: str, options: Mapping[str, Any]) -> N:
    """The study's method that one entry of params.yaml names."""
    where = f"{section}.{name}"
    if name in kind.own:
        raise UqdetError(f"{where}: uqdet has this {kind.noun} already. Remove the entry, or give yours another name.")
    method = kind[name]
    ours = {key for base in type(method.value).__mro__ if base.__module__.startswith("uqdet.") for key in dir(base)}
    known = [key for key in dir(type(method.value)) if key not in {*ours, "name", "title"} and not key.startswith("_")]
    known = [key for key in known if not callable(getattr(type(method.value), key))]
    if unknown := [key for key in options if key not in known]:
        advice = f"Choose from {', '.join(known)}" if known else "Make it an attribute of the class"
        raise UqdetError(f"{where}.{unknown[0]}: {method_file(name).as_posix()} has no such option. {advice}.")
    instance = configured(method, options)
    instance.check()
    return instance

import os
from pathlib import Path

import pytest

from uqdet.core.errors import UqdetError
from uqdet.core.methods import Kind, Method, method_files, naming_method_files

GREETINGS = Kind("greeting")
GREETINGS.own["hello"] = Method("hello", "Hello", lambda: "hello")


def greeting(name, body="return 1", before=""):
    return f"{before}from {__name__} import GREETINGS\n@GREETINGS({name!r}, title='Mine')\ndef greet():\n    {body}\n"


def test_only_the_file_that_is_named_runs(write):
    write("mine.py", greeting("mine", "return WORD", "from .words.english import WORD\n"))
    write("words/english.py", "WORD = 'hi'")
    write("broken.py", "def (")
    method = GREETINGS["mine"]
    assert (method.title, method.value()) == ("Mine", "hi")
    assert GREETINGS["hello"].value() == "hello"
    assert not list(Path().rglob("*.pyc"))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (None, "there is no greeting mine. Write methods/mine.py, or choose from hello."),
        ("", "methods/mine.py adds no greeting named mine. See docs/own-method.md."),
        ("x = 1\ndef (", "methods/mine.py, line 2: SyntaxError: invalid syntax"),
        ("\n\n1 / 0", "methods/mine.py, line 1: ZeroDivisionError: division by zero"),
        ("raise SystemExit(0)", "methods/mine.py, line 1: SystemExit: 0"),
        ("from .helper import x", "methods/helper.py, line 2: NameError: name 'y' is not defined"),
        ("from .absent import x", "methods/mine.py, line 1: ModuleNotFoundError: No module named 'methods.absent'"),
        ("import helper", "methods/mine.py, line 1: import a file of methods/ with a dot, as in `from .helpers"),
        (greeting("hello"), "methods/mine.py, line 2: hello is the name of a greeting of uqdet's. Choose another."),
        (greeting("other"), "methods/mine.py, line 2: only methods/other.py may add the name other."),
        (2 * greeting("mine"), "methods/mine.py, line 6: this file adds the greeting mine twice."),
    ],
)
def test_a_broken_or_missing_file_gives_one_line_that_names_it(write, text, line):
    write("helper.py", "x = 1\ny")
    if text is not None:
        write("mine.py", text)
    for _ in range(2):
        with pytest.raises(UqdetError) as raised:
            GREETINGS["mine"]
        assert str(raised.value).startswith(line)


def test_a_file_cannot_pass_for_a_method_of_uqdets(write):
    write("hello.py", greeting("hello"))
    with pytest.raises(UqdetError, match=r"methods/hello\.py: hello is the name of a greeting of uqdet's"):
        GREETINGS["hello"]


def test_an_error_while_a_method_runs_names_its_line_and_no_other_error_is_touched(write):
    write("mine.py", greeting("mine", "return int('x')"))
    with pytest.raises(UqdetError, match=r"^methods/mine\.py, line 4: ValueError"), naming_method_files():
        GREETINGS["mine"].value()
    with pytest.raises(ValueError, match="invalid literal"), naming_method_files():
        int("x")


def test_only_the_study_in_the_working_directory_is_looked_at(write, tmp_path):
    write("mine.py", greeting("mine"))
    Path("outside.py").write_text("raise AssertionError")
    with pytest.raises(UqdetError, match="is no name of a greeting"):
        GREETINGS["../outside"]
    for leave in (lambda: os.chdir("methods"), lambda: (os.chdir(tmp_path), Path("dvc.yaml").unlink())):
        leave()
        with pytest.raises(UqdetError, match=r"mine is not uqdet's own\. Run this in the study that has methods/mine"):
            GREETINGS["mine"]


def test_a_file_that_an_experiments_copy_lacks_is_named(write, tmp_path, monkeypatch):
    write("mine.py", greeting("mine"))
    write("helper.py", "")
    copy = tmp_path / "copy"
    (copy / "methods").mkdir(parents=True)
    for name in ("dvc.yaml", "params.yaml"):
        (copy / name).touch()
    (copy / "methods/tracked.py").write_text("from . import helper")
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    monkeypatch.chdir(copy)
    for name, lacking in (("mine", "mine"), ("tracked", "helper")):
        with pytest.raises(UqdetError, match=rf"git does not track methods/{lacking}\.py.*`git add methods`"):
            GREETINGS[name]


def test_a_file_from_windows_loads_or_is_named(write):
    write("mine.py", "")
    Path("methods/mine.py").write_text(greeting("mine"), encoding="utf-16")
    with pytest.raises(UqdetError, match=r"^methods/mine\.py, line 1: .*not in UTF-8"):
        GREETINGS["mine"]
    Path("methods/mine.py").write_text(greeting("mine"), encoding="utf-8-sig", newline="\r\n")
    assert GREETINGS["mine"].value() == 1


@pytest.mark.parametrize(
    ("line", "used"),
    [
        ("sys.path.insert(0, HERE); import helper", ["helper.py"]),
        ("from methods.deep.b import x", ["deep/b.py"]),
        ("import json, numpy", []),
        ("HERE / 'deep' / 'my prior.npy'", ["deep/my prior.npy"]),
        ("open('./methods/deep/my prior.npy')", ["deep/my prior.npy"]),
        (r"open(r'C:\study\methods\deep\my prior.npy')", ["deep/my prior.npy"]),
        ("open('data/my prior.npy'), '.', '..'", []),
    ],
)
def test_an_edit_shows_however_the_file_is_reached(write, line, used):
    write("mine.py", line)
    for name in ("helper.py", "json.py", "deep/b.py", "deep/my prior.npy"):
        write(name, "")
    assert method_files("mine") == sorted(Path("methods", name) for name in ["mine.py", *used])


def test_a_methods_files_are_those_that_it_imports_or_names(write):
    write("mine.py", "from . import a\ndef f():\n    from .deep.b import x\n    open('methods/table.csv')")
    write("a.py", "from .mine import f\nWEIGHTS = 'weights.v2.npy'")
    write("deep/b.py", "from ..c import x")
    for name in ("deep/__init__.py", "c.py", "table.csv", "weights.v2.npy", "unused.py", "deep/unused.py"):
        write(name, "def (")
    used = {"mine.py", "a.py", "deep/__init__.py", "deep/b.py", "c.py", "table.csv", "weights.v2.npy"}
    assert {path.relative_to("methods").as_posix() for path in method_files("mine")} == used

"""A study in a folder, driven as a user would."""

import os
import shutil
import subprocess
import sys
import warnings
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from ruamel.yaml import YAML

from tests.forked import run_forked
from tests.quick_yaml import modify_lock
from uqdet.cli.main import main
from uqdet.core.params import read_yaml
from uqdet.study.stages import code, entry
from uqdet.study.stages.declared import declared, declared_stages

REPOSITORY = Path(__file__).parents[2]


def declared_params(stage, key=None):
    values = read_yaml(Path("params.yaml"))
    return declared(values, stage, key).limit(values)


class Study:
    def __init__(self, folder, package=None):
        """`package` is where the `uqdet` command comes from, if not from this checkout."""
        self.folder = folder
        self.environment = os.environ | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "DVC_SITE_CACHE_DIR": str(folder.with_name(f"{folder.name}-dvc")),
            "OMP_NUM_THREADS": "1",
            **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{who}_EMAIL": "test@localhost" for who in ("AUTHOR", "COMMITTER")},
        }
        self.environment.pop("DVC_ROOT", None)
        if package:
            self.environment["PYTHONPATH"] = str(package)

    def run(self, *command, status=0):
        self.folder.mkdir(exist_ok=True)
        result = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert result.returncode == status, result.stdout[-2000:] + result.stderr[-4000:]
        return result

    def forked(self, *command, status=0):
        """As `run`, with a process for the command and for each of DVC's stages, but with the libraries imported."""
        return run_forked(command, self.folder, self.environment, status)

    @contextmanager
    def here(self):
        """For work in this process, which spares the start-up of DVC and of torch."""
        with chdir(self.folder), patch.dict(os.environ, self.environment), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="dvc")
            yield

    def stages_in_order(self, *arguments):
        """The stages that a dvc command ran. They run in this process, so `edit` changes hashes and not behaviour."""
        from dvc import cli

        ran = []

        def run_here(executable, command, cwd, env, **_):
            ran.append(env["DVC_STAGE"])
            package = Path(cwd, "src/uqdet") if "src/stage.py" in command else code.PACKAGE
            with chdir(cwd), patch.dict(os.environ, env), patch.object(code, "PACKAGE", package):
                entry.main(*command.split()[2:])

        with self.here(), patch("dvc.stage.run._run", run_here), patch("dvc.dvcfile.modify_yaml", modify_lock):
            assert cli.main(list(arguments)) == 0
        return ran

    def stages_run(self, *arguments):
        """Without the two that always run."""
        return set(self.stages_in_order(*arguments)) - {"code", "download"}

    def uqdet(self, *words):
        """In this process. The DVC that `upgrade` runs is forked."""
        with (
            self.here(),
            patch.object(sys, "argv", ["uqdet", *words]),
            patch("uqdet.study.trained._dvc", lambda _, *arguments, **__: self.forked("dvc", *arguments).stdout),
            pytest.raises(SystemExit) as stop,
        ):
            main()
        assert not stop.value.code, words

    def stage(self, *arguments):
        with self.here():
            entry.main(*arguments)

    def all_stages(self, but):
        """In this process, and without DVC."""
        with self.here():
            for address in declared_stages(read_yaml(Path("params.yaml"))):
                if address.partition("@")[0] not in but:
                    entry.main(*address.split("@"))

    def as_checkout(self):
        """Make it like uqdet's own repository, whose stages run the package in its src/."""
        shutil.copytree(REPOSITORY / "src", self.folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
        for path in (self.folder / "dvc.yaml", self.folder / "dvc.lock"):
            path.write_text(path.read_text().replace(": uqdet stage", ": python src/stage.py"))
        self.commit()
        return self

    def edit(self, *files, line="# edited"):
        for name in files:
            path = self.folder / "src/uqdet" / name
            path.write_text(f"{path.read_text()}{line}\n")

    def set(self, pairs):
        """Edit params.yaml. A value of ... removes the key."""
        yaml, path = YAML(), self.folder / "params.yaml"
        values = yaml.load(path)
        for key, value in pairs.items():
            *sections, leaf = key.split(".")
            section = values
            for name in sections:
                section = section[name]
            if value is ...:
                del section[leaf]
            else:
                section[leaf] = value
        yaml.dump(values, path)

    def commit(self):
        self.run("git", "add", "--all")
        self.run("git", "commit", "--quiet", "--message", "Run")

    def copy(self, folder):
        def copy_file(source, target):
            never_changes = "/.git/objects/" in source or "/.dvc/cache/files/" in source
            (os.link if never_changes else shutil.copy2)(source, target)

        shutil.copytree(self.folder, folder, copy_function=copy_file)
        return Study(folder, self.environment.get("PYTHONPATH"))

    def bytes_of(self, pattern):
        files = {
            path.relative_to(self.folder): path.read_bytes() for path in self.folder.glob(pattern) if path.is_file()
        }
        assert files, pattern
        return files

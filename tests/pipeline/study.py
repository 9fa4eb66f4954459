"""A study in a folder, driven as a user would."""

import os
import shutil
import subprocess
import sys
import warnings
from collections import OrderedDict
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

from ruamel.yaml import YAML

from uqdet.core.params import read_yaml
from uqdet.study.stages import code, entry
from uqdet.study.stages.declared import declared_stages

REPOSITORY = Path(__file__).parents[2]


@contextmanager
def modified_quickly(path, fs):
    """DVC rewrites its lock after every stage. The parser in C gives the same file in a fifth of the time."""
    yaml = YAML(typ="safe")
    yaml.default_flow_style = yaml.sort_base_mapping_type_on_output = False
    yaml.representer.add_representer(OrderedDict, type(yaml.representer).represent_dict)
    content = yaml.load(Path(path)) if Path(path).exists() else {}
    yield content
    yaml.dump(content, Path(path))


class Study:
    def __init__(self, folder, package=None):
        """`package` is where the `uqdet` command comes from, if not from this checkout."""
        self.folder = folder
        self.environment = os.environ | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "DVC_SITE_CACHE_DIR": str(folder.with_name(f"{folder.name}-dvc")),
            "OMP_NUM_THREADS": "1",
        }
        self.environment.pop("DVC_ROOT", None)
        if package:
            self.environment["PYTHONPATH"] = str(package)

    def run(self, *command, status=0):
        self.folder.mkdir(exist_ok=True)
        result = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert result.returncode == status, result.stdout[-2000:] + result.stderr[-4000:]
        return result

    def stages_run(self, *arguments):
        """The stages that a dvc command ran, but for the two that always do.

        DVC and the stages run in this process, which spares their start-up. So `edit` changes hashes, not behaviour.
        """
        from dvc import cli

        ran = []

        def run_here(executable, command, cwd, env, **_):
            ran.append(env["DVC_STAGE"])
            own = Path(cwd, "src/uqdet")
            with (
                chdir(cwd),
                patch.dict(os.environ, env),
                patch.object(code, "PACKAGE", own if own.is_dir() else code.PACKAGE),
            ):
                entry.main(*command.split()[2:])

        with (
            chdir(self.folder),
            patch.dict(os.environ, self.environment),
            patch("dvc.stage.run._run", run_here),
            patch("dvc.dvcfile.modify_yaml", modified_quickly),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", module="dvc")
            assert cli.main(list(arguments)) == 0
        return set(ran) - {"code", "download"}

    def stage(self, *arguments):
        """In this process."""
        with chdir(self.folder):
            entry.main(*arguments)

    def all_stages(self, but):
        """In this process, and without DVC."""
        with chdir(self.folder):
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
        shutil.copytree(self.folder, folder)
        return Study(folder, self.environment.get("PYTHONPATH"))

    def bytes_of(self, pattern):
        files = {
            path.relative_to(self.folder): path.read_bytes() for path in self.folder.glob(pattern) if path.is_file()
        }
        assert files, pattern
        return files

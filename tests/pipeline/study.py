"""A study in a folder, driven from outside as a user would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

REPOSITORY = Path(__file__).parents[2]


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
        """The stages that a dvc command ran, but for `download`, which always does."""
        return set(re.findall(r"Running stage '(.+?)'", self.run("dvc", *arguments).stdout)) - {"download"}

    def stage(self, *arguments, **options):
        return self.run("python", "src/stage.py", *arguments, **options)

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
        return Study(folder)

    def bytes_of(self, pattern):
        files = {
            path.relative_to(self.folder): path.read_bytes() for path in self.folder.glob(pattern) if path.is_file()
        }
        assert files, pattern
        return files

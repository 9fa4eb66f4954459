"""Builds uqdet-slim from the files of uqdet's own wheel. They lie in the folder above, or in an sdist, under full/."""

import tomllib
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SameFilesHook(BuildHookInterface):
    def initialize(self, version, build_data):
        here = Path(self.root)
        root = here / "full" if (here / "full").is_dir() else here.parent
        project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))
        files = {"src/uqdet": "uqdet", **project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]}
        if self.target_name == "sdist":
            files = {name: f"full/{name}" for name in (*files, "pyproject.toml", "LICENSE")}
        else:
            build_data["extra_metadata"][str(root / "LICENSE")] = "LICENSE"
        build_data["force_include"] |= {str(root / name): target for name, target in files.items()}

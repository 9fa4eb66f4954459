"""A study as it was at a git revision or in a DVC experiment. Only git's objects and DVC's cache are read.

DVC's own file system would resolve every stage of each revision, which takes seconds, and writes to `.dvc/tmp`.
"""

import json
import shlex
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from uqdet.core.errors import UqdetError
from uqdet.core.installation import require_git
from uqdet.core.params import flattened
from uqdet.core.yaml import load_yaml

WORKSPACE = "workspace"
_SOURCES = ("split", "prepare", "base", "train", "infer", "derive", "shifts", "results")
"""The stages that the predictions come from."""


@dataclass(frozen=True)
class Revision:
    name: str
    folder: Path
    """The study's."""
    commit: str | None = None
    """None for the files as they are in the folder."""
    experiment: str | None = None

    @cached_property
    def params(self) -> dict[str, Any]:
        return self._yaml("params.yaml")

    @cached_property
    def stamp(self) -> str:
        """The commit, and whether the results differ from it."""
        if self.commit:
            return self.commit[:10]
        head = _commit_of("HEAD", self.folder)
        if head is None:
            return "uncommitted"
        committed = Revision(head, self.folder, head)
        is_same = all(self._lines(name) == committed._lines(name) for name in ("params.yaml", "dvc.lock"))
        return head[:10] if is_same else f"{head[:10]} with uncommitted changes"

    def unreproduced(self) -> list[str]:
        """The keys of params.yaml that have changed since the predictions were made."""
        keys = []
        for address, stage in self._stages.items():
            kind, _, variant = address.partition("@")
            if kind in _SOURCES and (not variant or variant in self.params.get("variants", ())):
                for key, then in stage.get("params", {}).get("params.yaml", {}).items():
                    now = self.params
                    for part in key.split("."):
                        now = now.get(part, {})
                    then, now = flattened({key: then}), flattened({key: now})
                    keys += [name for name in then if then[name] != now.get(name, then[name])]
        return list(dict.fromkeys(keys))

    def has_same(self, path: Path, other: "Revision | None" = None) -> bool:
        """Whether this file is as in the other revision, or else as in the working directory."""
        return self._lines(path.as_posix()) == (other or Revision(WORKSPACE, Path()))._lines(path.as_posix())

    def file(self, path: Path) -> Path | None:
        """Where the cache holds a file of an output folder. None if this revision has no such file."""
        folder = next((each for each in path.parents if each.as_posix() in self._outputs), None)
        if folder is None:
            return None
        listing = self._cached(self._outputs[folder.as_posix()], folder)
        try:
            hashes = {entry["relpath"]: entry["md5"] for entry in json.loads(listing.read_bytes())}
        except (ValueError, TypeError, KeyError):
            raise UqdetError(f"{listing} is damaged. Delete it, and run `{self._pull()}`.") from None
        md5 = hashes.get(path.relative_to(folder).as_posix())
        return None if md5 is None else self._cached(md5, path)

    def _cached(self, md5: str, path: Path) -> Path:
        found = self._cache / "files" / "md5" / md5[:2] / md5[2:]
        if not found.is_file():
            raise UqdetError(
                f"{self.name}: DVC's cache lacks {path.as_posix()}. Run `{self._pull()}`. "
                "If it was never pushed, check that revision out and run `dvc repro`."
            )
        return found

    def _pull(self) -> str:
        if self.experiment:
            remotes = (_git(self.folder, "remote") or ".").split()  # a repository can be its own git remote
            remote = "origin" if "origin" in remotes else remotes[0]
            return shlex.join(["dvc", "exp", "pull", remote, self.experiment])
        scope = []
        # Without a scope, DVC pulls what the workspace's lock names, and that need not be HEAD's.
        if self._lines("dvc.lock") != Revision(WORKSPACE, self.folder)._lines("dvc.lock"):
            refs = _git(self.folder, "for-each-ref", f"--points-at={self.commit}", "refs/heads")
            scope = ["--all-branches" if refs else "--all-commits"]
        stages = ["prepare", "infer"] if "study" in self.params else ["split", "infer", "derive"]
        if any("results" in entry for entry in self.params.get("variants", {}).values()):
            stages.append("results")
        if self.params.get("shifts"):
            stages.append("shifts")
        return " ".join(["dvc", "pull", *scope, *stages])

    @cached_property
    def _cache(self) -> Path:
        from dvc.config import Config

        own = self.folder.absolute() / ".dvc"
        return Path(Config(str(own))["cache"].get("dir") or own / "cache")

    @cached_property
    def _stages(self) -> dict[str, Any]:
        return self._yaml("dvc.lock").get("stages", {})

    @cached_property
    def _outputs(self) -> dict[str, str]:
        """The hash of each output folder's list of files."""
        outputs = [each for stage in self._stages.values() for each in stage.get("outs", ())]
        return {each["path"]: each["md5"] for each in outputs if each.get("md5", "").endswith(".dir")}

    def _yaml(self, name: str) -> dict[str, Any]:
        lines = self._lines(name)
        values = None if lines is None else load_yaml("\n".join(lines), f"{self.name}: {name}")
        if not isinstance(values, dict):
            raise UqdetError(f"{self.name} has no {name}, and so no results. Run `dvc repro` there, and commit.")
        return values

    def _lines(self, name: str) -> list[str] | None:
        if self.commit:
            text = _git(self.folder, "show", f"{self.commit}:./{name}")
        else:
            text = path.read_text("utf-8", "replace") if (path := self.folder / name).is_file() else None
        return None if text is None else text.splitlines()


def find_revision(name: str, folder: Path = Path()) -> Revision:
    """`name` is `workspace`, another study's folder, a git revision, or the name of an experiment."""
    if _is_study(Path(name)):
        return Revision(name, Path(name))
    if not _is_study(folder):
        raise UqdetError(
            f"{name} is no folder that `uqdet evaluate` wrote. Give such a folder, or run this in a study's folder "
            "to compare revisions."
        )
    if name == WORKSPACE:
        return Revision(name, folder)
    experiments = _experiments(folder)
    if commit := _commit_of(name, folder):
        return Revision(name, folder, commit, next((own for _, own, each in experiments if each == commit), None))
    named = {base: commit for base, own, commit in experiments if own == name}
    if not named:
        raise UqdetError(
            f"{name} is no git revision, no experiment and no folder of `uqdet evaluate`. "
            "`dvc exp list --all-commits` names the experiments here, and `dvc exp pull` gets those of others."
        )
    # As in DVC, a name that several commits have used means the present commit's.
    commit = named.get(_commit_of("HEAD", folder) or "") if len(named) > 1 else next(iter(named.values()))
    if commit is None:
        hashes = " or ".join(each[:10] for each in named.values())
        raise UqdetError(f"several commits have an experiment {name}. Give its hash: {hashes}.")
    return Revision(name, folder, commit, name)


def experiments_of(revision: Revision) -> list[Revision]:
    """Those that were run from this commit, the oldest first."""
    base = revision.commit or _commit_of("HEAD", revision.folder)
    found = _experiments(revision.folder)
    return [Revision(name, revision.folder, commit, name) for own, name, commit in found if own == base]


def _is_study(folder: Path) -> bool:
    return (folder / ".dvc").is_dir() and (folder / "params.yaml").is_file()


def _experiments(folder: Path) -> list[tuple[str, str, str]]:
    """The commit that each started from, its name, and its own commit."""
    refs = _git(folder, "for-each-ref", "--sort=creatordate", "--format=%(refname) %(objectname)", "refs/exps") or ""
    found = [(ref.split("/", 4), commit) for ref, commit in map(str.split, refs.splitlines())]
    return [(ref[2] + ref[3], ref[4], commit) for ref, commit in found if len(ref) == 5 and len(ref[2]) == 2]


def _commit_of(name: str, folder: Path) -> str | None:
    found = _git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return found and found.strip()


def _git(folder: Path, *arguments: str) -> str | None:
    require_git()
    result = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, encoding="utf-8", errors="replace")
    return None if result.returncode else result.stdout

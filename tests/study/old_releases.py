"""What the releases without a record gave a study, from git's history. It made unrecorded_releases.json.xz."""

import io
import subprocess
import tarfile

from tests.pipeline.study import REPOSITORY
from uqdet.study.release import file_digest

COMMITS = {"0.1.0": "c9390f9", "0.2.0": "384122a"}
_COMMON = (".dvc/", ".dvcignore", ".gitattributes", ".gitignore")
_DETECTION = (*_COMMON, "data/README.md", "dvc.yaml", "params.yaml", "plots/dvc.yaml", "plots/templates/")
_PIXELS = (*_COMMON, *(f"plots/templates/{name}.json" for name in ("claims", "lines", "loss")))
_SCAFFOLD = "src/uqdet/api/scaffold/pixels"


def files_at(version):
    """The repository's files by name, or None where git lacks the commit."""
    archive = subprocess.run(["git", "archive", COMMITS[version]], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        return None
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}


def described(trees):
    releases, sources = [], set()
    for version, tree in trees.items():
        kinds = [{name: content for name, content in tree.items() if name.startswith(_DETECTION)}]
        if f"{_SCAFFOLD}/params.yaml" in tree:
            own = {"dvc.yaml": tree[f"{_SCAFFOLD}/pipeline.yaml"], "params.yaml": tree[f"{_SCAFFOLD}/params.yaml"]}
            kinds.append({name: content for name, content in tree.items() if name.startswith(_PIXELS)} | own)
        releases += [{"version": version, "files": {name: each[name].decode() for name in each}} for each in kinds]
        sources |= {file_digest(name, content) for name, content in tree.items() if name.startswith("src/")}
    return {"releases": releases, "sources": sorted(sources)}

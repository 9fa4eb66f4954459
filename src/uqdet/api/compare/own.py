"""The scores and analyses of the study that `compare` is run in. No other revision's or folder's code is run."""

from collections.abc import Sequence
from pathlib import Path

from uqdet.analysis.compare.scores import Own
from uqdet.analysis.own_analysis import named_analyses
from uqdet.analysis.scores import named_scores
from uqdet.api.compare.sources import Source
from uqdet.core.errors import some
from uqdet.core.methods import METHODS, method_file, method_files
from uqdet.core.params import entries, read_yaml


def own_methods(sources: Sequence[Source], cautions: list[str]) -> Own:
    """Load the workspace's scores and analyses, with which every revision is measured.

    It adds to `cautions` where a revision had other files or options, and names the methods that were edited.
    """
    revisions = [source.revision for source in sources if source.revision]
    values = read_yaml(path) if revisions and (path := Path("params.yaml")).is_file() else {}
    for revision in revisions:
        absent, changed = [], []
        for section in ("scores", "analyses"):
            here = entries(values, section)
            for name, options in entries(revision.params, section).items():
                if name not in here:
                    absent.append(f"{section}.{name}")
                elif options != here[name] or not all(map(revision.has_same, method_files(name))):
                    changed.append(f"{section}.{name}")
        if absent:
            cautions.append(f"Left out, being in {revision.name} and not in the params.yaml here: {some(absent)}.")
        if changed:
            cautions.append(
                f"{revision.name} has another file or other options for {some(changed)}. All are measured with the "
                "workspace's, so that change does not show."
            )
    # No param shows such an edit, though it may be the whole cause of a difference.
    measuring = {method_file(name) for section in ("scores", "analyses") for name in entries(values, section)}
    files = sorted(set(METHODS.glob("*.py")) - measuring)
    for revision in revisions[1:]:
        if edited := [file.as_posix() for file in files if not revision.has_same(file, revisions[0])]:
            cautions.append(f"{revisions[0].name} and {revision.name} differ in {some(edited)}.")
    scores = {f"scores.{each.name}": each for each in named_scores(values)}
    return {**scores, **{f"analyses.{each.name}": each for each in named_analyses(values)}}

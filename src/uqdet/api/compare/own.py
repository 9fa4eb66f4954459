"""The scores and analyses of the study that `compare` is run in. No other revision's or folder's code is run."""

from collections.abc import Sequence
from pathlib import Path

from uqdet.analysis.compare.scores import Own
from uqdet.analysis.own_analysis import named_analyses
from uqdet.analysis.scores import named_scores
from uqdet.api.compare.sources import Source
from uqdet.core.errors import some
from uqdet.core.methods import method_files
from uqdet.core.params import entries, read_yaml


def own_methods(sources: Sequence[Source], cautions: list[str]) -> Own:
    """Load the workspace's scores and analyses, with which every revision is measured.

    It adds to `cautions` where a revision had other files or options.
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
                elif options != here[name] or not all(map(revision.has_as_here, method_files(name))):
                    changed.append(f"{section}.{name}")
        if absent:
            cautions.append(f"Left out, being in {revision.name} and not in the params.yaml here: {some(absent)}.")
        if changed:
            cautions.append(
                f"{revision.name} has another file or other options for {some(changed)}. All are measured with the "
                "workspace's, so that change does not show."
            )
    scores = {f"scores.{each.name}": each for each in named_scores(values)}
    return {**scores, **{f"analyses.{each.name}": each for each in named_analyses(values)}}

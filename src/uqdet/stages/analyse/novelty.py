"""Stage `novelty`: withheld classes against a known one. Its tables are empty when the study is off."""

from uqdet.analysis.novelty import NoveltyRun, novelty
from uqdet.analysis.params import Novelty, Statistics
from uqdet.core.errors import UqdetError
from uqdet.core.params import Params
from uqdet.core.variants import Studies
from uqdet.stages.analyse.runs import load_split
from uqdet.stages.analyse.tables import write_tables
from uqdet.stages.shared.paths import NOVELTY


def run(params: Params) -> None:
    settings, statistics = params.get("novelty", Novelty), params.get("statistics", Statistics)
    names = [
        name
        for name, study in params.get("studies", Studies).items()
        if study.is_novelty and settings.enabled and (NOVELTY / name / "novel.parquet").exists()
    ]
    runs = (_load(name, settings, statistics) for name in names)
    write_tables("novelty", novelty(runs, settings, statistics), params)


def _load(name: str, settings: Novelty, statistics: Statistics) -> NoveltyRun:
    known_val, known_test, novel = (
        load_split(name, NOVELTY / name / f"{split}.parquet", split, statistics)
        for split in ("known_val", "known_test", "novel")
    )
    if settings.known not in novel.classes:
        raise UqdetError(f"novelty.known: {settings.known} is not a class. Choose from {', '.join(novel.classes)}.")
    return NoveltyRun(known_val, known_test, novel)

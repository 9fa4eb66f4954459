"""dvc.yaml tells the truth about what each stage depends on."""

from pathlib import Path

import grimp
import pytest

from tests.pipeline.study import REPOSITORY
from uqdet.analysis.analyses import ANALYSES
from uqdet.core.errors import UqdetError
from uqdet.core.params import read_yaml
from uqdet.study.stages.declared import declared_params
from uqdet.study.stages.entry import module_of

STAGES = {name: entry.get("do", entry) for name, entry in read_yaml(REPOSITORY / "dvc.yaml")["stages"].items()}
GRAPH = grimp.build_graph("uqdet", cache_dir=None, exclude_type_checking_imports=True)


def file_of(module):
    path = Path("src", *module.split("."))
    return path / "__init__.py" if (REPOSITORY / path).is_dir() else path.with_suffix(".py")


@pytest.mark.parametrize("stage", STAGES)
def test_a_stages_imports_lie_within_its_deps(stage):
    entry = STAGES[stage]
    module = module_of(stage)
    imported = [file_of(name) for name in {module, *GRAPH.find_upstream_modules(module)}]
    # This file holds the hash of the chosen architecture's code.
    architectures = ["src/uqdet/models/retinanet"] if "data/architecture.json" in entry["deps"] else []
    undeclared = [
        str(file)
        for file in imported
        if file.name != "__init__.py" and not any(file.is_relative_to(dep) for dep in (*entry["deps"], *architectures))
    ]
    assert undeclared == []


def test_a_stage_cannot_read_a_key_that_it_does_not_declare(monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    params = declared_params("train", "nodrop")
    assert params.get("dropout.none", float) == 0
    for key in ("dropout.p", "inference", "variants.sn"):
        with pytest.raises(UqdetError, match=f"reads {key}"):
            params.get(key, object)


def test_each_analysis_of_the_list_has_its_stage_and_its_files():
    declared = {
        name: {path for output in entry["plots"] for path in output}
        for name, entry in STAGES.items()
        if module_of(name).endswith(".analysis")
    }
    assert declared == {
        name: {f"metrics/{name}.csv", *(f"plots/{curve}.csv" for curve in analysis.curves)}
        for name, analysis in ANALYSES.items()
    }

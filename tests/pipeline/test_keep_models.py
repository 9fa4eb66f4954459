import hashlib
import json
from dataclasses import replace

import pytest
from ruamel.yaml import YAML

from uqdet.tables.labels import load_labels, save_labels


def cached(study, labels):
    """Put a split into DVC's cache, and give its hash."""
    save_labels(labels, path := study.folder.with_name("split.parquet"))
    md5 = hashlib.md5(path.read_bytes()).hexdigest()
    (folder := study.folder / ".dvc/cache/files/md5" / md5[:2]).mkdir(exist_ok=True)
    path.rename(folder / md5[2:])
    return md5


def renamed(table):
    return table.assign(image="old/" + table["image"])


@pytest.mark.slow
def test_only_a_change_of_code_is_excused(study):
    """The lock says that other code trained the models, on frames with other names, and novelty on fewer frames."""
    train, known = (load_labels(study.folder / f"data/splits/{name}.parquet") for name in ("train", "known_train"))
    before = {
        "data/splits/train.parquet": cached(
            study, replace(train, frames=renamed(train.frames), boxes=renamed(train.boxes))
        ),
        "data/code/train": "0" * 32,
    }
    yaml = YAML(typ="safe")
    lock = yaml.load(study.folder / "dvc.lock")
    training = [name for name in lock["stages"] if name.partition("@")[0].endswith(("base", "train"))]
    for name in training:
        entry = lock["stages"][name]
        entry["params"]["params.yaml"]["model"].pop("architecture")  # a key that was not there yet
        for dep in entry["deps"]:
            dep["md5"] = before.get(dep["path"], dep["md5"])
            if name == "study_base@novelty" and dep["path"] == "data/splits/known_train.parquet":
                dep["md5"] = cached(study, known.select(known.frames["image"][1:]))
    yaml.dump(lock, study.folder / "dvc.lock")
    study.set({"variants.sn.seed": 5})
    (study.folder / "data/models/bb10.history.json").unlink()
    (study.folder / "data/models/bb10.history.json").write_text("{}")
    models = study.bytes_of("data/**/*.safetensors")

    output = study.run("uqdet", "upgrade", "--keep-models").stdout
    causes = {
        "train@sn": "variants",
        "train@bb10": "data/models/bb10.history.json",
        "study_base@novelty": "data/splits/known_train.parquet",
        "study_train@novelty": "data/studies/novelty/base",
    }
    for name, cause in causes.items():
        assert f"{name} will be trained again, because {cause} has changed" in output
    assert {"base", "train@nodrop", "study_train@quarter"} <= set(training)
    assert json.loads(study.forked("dvc", "status", "--json", *training).stdout).keys() == causes.keys()
    assert study.bytes_of("data/**/*.safetensors") == models

import json
import shutil

from tests.data.writers import random_labels, write_bdd_combined, write_yolo
from uqdet.cli.inspect import inspect


def inspected(path, capsys):
    inspect(path, as_json=True)
    return json.loads(capsys.readouterr().out)


def test_one_official_part_alone_keeps_its_role(tmp_path, capsys):
    folder = write_bdd_combined(random_labels(24), tmp_path, "det_{part}.json")
    for part, expected in (("train", [12, 0, 0, 4]), ("val", [0, 3, 3, 2])):
        assert list(inspected(folder / f"det_{part}.json", capsys)["splits"].values())[:4] == expected


def test_yolo_needs_no_images(tmp_path, capsys):
    labels = random_labels()
    shutil.rmtree(write_yolo(labels, tmp_path) / "images")
    assert inspected(tmp_path, capsys)["boxes"] == labels.boxes["label"].value_counts().to_dict()
    inspect(tmp_path)
    assert capsys.readouterr().out.split()[:2] == ["frames", "11"]


def test_the_real_sample(shared_data, capsys):
    counts = inspected(shared_data / "bdd100k-sample" / "bdd100k_labels.zip", capsys)
    assert counts["frames"] == 1940
    assert list(counts["splits"].values()) == [1300, 200, 200, 240, 685, 115, 114, 786]
    assert list(counts["boxes"].values()) == [217, 405, 21251, 111, 2994, 143, 1, 1054]

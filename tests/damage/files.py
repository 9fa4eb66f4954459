"""A sound file of each kind that uqdet reads, and the commands that read it."""

import gzip
import json
import re
import shutil
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from PIL import Image

import uqdet
from tests.api.deploy.test_correct import decision, saved
from tests.cli.inputs import CLASSES, SIZE, write_inputs
from tests.data import writers
from tests.io.labels.test_labelling_tools import CVAT, region
from tests.pixels.files import millimetres, write_folders
from uqdet.api.audit.plan import plan_audit

LABELLED = "--labels labels.json --predictions results.json"
VERBS = {
    "inspect": "inspect labels.json",
    "evaluate": f"evaluate {LABELLED} --out out --set statistics.resamples=20",
    "compare": "compare evaluation evaluation2 --out out",
    "calibrate": f"calibrate {LABELLED} --out out/c.json --score-map platt",
    "apply": "apply c.json results.json --out out/found.json",
    "export": "export target.json --out out/thresholds.yaml",
    "merge": "merge results.json second.json --out out/merged.csv",
    "review": f"review {LABELLED} --out out",
    "correct": "correct decisions.json --labels labels.json --out out/corrected.json",
    "monitor": "monitor --reference c.json --predictions second.json --window 4",
    "audit plan": "audit plan target.json results.json --all-frames all.txt --frames 12 --out out",
    "audit score": "audit score out --labels labels.json",
    "audit extend": "audit extend out --frames 5",
    "audit even": "audit even out --frames 20",
    "predict": "predict model.safetensors photos --out out/found.csv --passes 2",
    "init": "init out",
    "upgrade": "upgrade",
    "profile": "profile tiny",
    "replicates": "replicates 2",
    "stage": "stage code",
    "recover": "recover",
}
IN_A_STUDY = ("upgrade", "profile", "replicates", "stage", "recover")


def _with(verbs, sound, files):
    """Each of the verbs, with each of the files in place of the `sound` one. After a file, `:` says what to damage."""
    return {
        target or name: [VERBS[verb].replace(sound, name) for verb in verbs.split()]
        for name, _, target in (file.partition(":") for file in files.split())
    }


_OF_RESULTS = "calibrate apply merge review evaluate"
FILES = {
    **_with("inspect calibrate review evaluate", "labels.json", "labels.json labels.json.gz"),
    **_with("inspect", "labels.json", "coco.zip"),
    **_with("inspect", "labels.json", "bdd:bdd/**/*.json det20:det20/**/*.json kitti:kitti/**/*.txt voc:voc/*/*.xml"),
    **_with("inspect", "labels.json", "yolo:yolo/data.yaml yolo:yolo/labels/*/*.txt yolo:yolo/images/*/*.jpg"),
    **_with("inspect", "labels.json", "mot:mot/*/gt/gt.txt tracking:tracking/*/*.txt"),
    **_with("inspect", "labels.json", "visdrone:visdrone/annotations/*.txt"),
    **_with(_OF_RESULTS, "results.json", "results.json results.json.gz own.json own.csv own.parquet"),
    **_with("calibrate review", "results.json", "results.csv scalabel.json text:text/*.txt"),
    **_with("monitor", "second.json", "second.json"),
    **_with("apply monitor", "c.json", "c.json"),
    "target.json": [VERBS["export"], VERBS["apply"].replace("c.json", "target.json")],
    "tracked/*.txt": ["review --labels mot --predictions tracked --out out", "merge tracked tracked2 --out out/m.csv"],
    **{
        f"evaluation/{name}": [VERBS["compare"]]
        for name in ("settings.json", "metrics/accuracy.csv", "scored/*/test.parquet")
    },
    "decisions.json": [VERBS["correct"], f"{VERBS['review']} --decisions decisions.json"],
    **_with("inspect", "labels.json", "cvat.xml studio.json"),
    "all.txt": [VERBS["audit plan"]],
    "audit/audit.json": [f"{VERBS[f'audit {step}']} --force" for step in ("score", "extend", "even")],
    "audit/detections.parquet": [VERBS["audit score"]],
    "frames.txt": [f"{VERBS['calibrate']} --frames frames.txt"],
    "images/*.png": [f"{VERBS['review']} --images images"],
    **_with("predict", "model.safetensors", "model.safetensors"),
    "pixels.safetensors": ["predict pixels.safetensors photos --out out --passes 2"],
    "photos/*": [VERBS["predict"]],
    "masks/*/masks/*": ["prepare segmentation masks"],
    "masks.tar.gz": ["prepare segmentation masks.tar.gz"],
    "depths/*/depth/*": ["prepare depth depths"],
    "idx/*": ["prepare classification idx"],
    "study/params.yaml": [VERBS[verb] for verb in ("upgrade", "profile", "replicates", "stage")],
    "study/dvc.yaml": [VERBS["upgrade"], VERBS["stage"]],
    "study/dvc.lock": [VERBS["upgrade"], VERBS["recover"]],
    "study/.uqdet/release.json": [VERBS["upgrade"], VERBS["stage"]],
    "study/uqdet-version.json": [VERBS["stage"]],
}
"""The commands that read the files of each pattern. `prepare` stands for a pixel study's stage."""


def write_files(folder):
    with chdir(write_inputs(folder)):
        _labels()
        _results()
        _evaluations()
        _videos()
        _models()
        _pixels()
        _study()
    return folder


def _write(name, lines):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def _labels():
    for name, write in writers.WRITERS.items():
        write(writers.random_labels(4), Path(name))
    writers.zipped(Path("coco"))
    Path("labels.json.gz").write_bytes(gzip.compress(Path("labels.json").read_bytes()))
    _write("visdrone/annotations/a.txt", ["10,20,30,40,1,4,0,0", "50,20,30,40,0,0,0,0"])
    _write("frames.txt", range(1, 39))
    Path("cvat.xml").write_text(CVAT)
    drawn = [{"result": [region(x=10, y=20, width=20, height=10, rotation=0, rectanglelabels=["car"])]}]
    _write("studio.json", [json.dumps([{"data": {"image": "/data/upload/1/a.jpg"}, "annotations": drawn}])])
    image, label, *corners = uqdet.read_labels("labels.json").boxes.loc[0, ["image", "label", "x1", "y1", "x2", "y2"]]
    saved(Path(), "labels.json", decision(image, "move", (label, map(float, corners)), (label, [1, 2, 30, 40])))


def _results():
    found = uqdet.read_predictions("results.json", "labels.json")
    for suffix in ("json", "csv", "parquet"):
        uqdet.write_predictions(found, f"own.{suffix}")
    Path("results.json.gz").write_bytes(gzip.compress(Path("results.json").read_bytes()))
    frames = []
    for image, rows in pd.read_csv("results.csv").groupby("image"):
        boxes = rows[["x1", "y1", "x2", "y2"]]
        pairs = list(zip(rows["label"], rows["score"], boxes.to_dict("records"), strict=True))
        labels = [{"category": label, "score": score, "box2d": box} for label, score, box in pairs]
        frames.append({"name": f"{image}.png", "labels": labels})
        _write(f"text/{image}.txt", [_yolo_line(*pair) for pair in pairs])
    Path("scalabel.json").write_text(json.dumps(frames))
    uqdet.calibrate("labels.json", "results.json", precision=0.6, score_map="isotonic", out="target.json")
    _write("all.txt", range(1, 41))
    plan_audit([(Path("target.json"), Path("results.json"))], Path("audit"), 12, Path("all.txt"), seed=0)


def _evaluations():
    with patch("uqdet.report.contents.write_report"):
        for out, results in {"evaluation": "results.json", "evaluation2": "second.json"}.items():
            uqdet.evaluate(
                "labels.json", results, out=out, analyses=["accuracy"], settings={"statistics.resamples": 20}
            )


def _yolo_line(label, score, box):
    (width, height), (x1, y1, x2, y2) = SIZE, box.values()
    shares = (x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height
    return " ".join(map(str, [CLASSES.index(label), *shares, score]))


def _videos():
    steps = range(1, 7)
    _write("mot/a/gt/gt.txt", [f"{frame},1,{10 + frame},20,30,60,1,1,0.8" for frame in steps])
    for name, top in (("tracked", 21), ("tracked2", 22)):
        _write(f"{name}/a.txt", [f"{frame},1,{10 + frame},{top},30,60,0.{frame + 2},-1,-1,-1" for frame in steps])
    _write("tracking/label_02/0000.txt", [f"{frame} 1 Car 0 0 -1 10 20 60 70 1 1 4 1 1 9 0" for frame in steps])


def _models():
    from tests.models.models import lively_model, noise_image
    from tests.pixels.test_models import model_of
    from uqdet.models.file import write_model
    from uqdet.pixels.models import file as pixel_file

    write_model(lively_model(), Path("model.safetensors"))
    pixel_file.write_model(model_of("segmentation", 0.2), Path("pixels.safetensors"))
    Path("photos").mkdir()
    for name in ("a.jpg", "b.tif"):
        Image.fromarray(noise_image()).save(f"photos/{name}")


def _pixels():
    shutil.make_archive("masks", "gztar", write_folders(Path("masks")))
    write_folders(Path("depths"), targets="{split}/depth", target=millimetres, suffix=".npy")
    Path("idx").mkdir()
    for part in ("train", "t10k"):
        images = bytes([0, 0, 8, 3, 0, 0, 0, 9, 0, 0, 0, 2, 0, 0, 0, 2, *range(36)])
        Path(f"idx/{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        Path(f"idx/{part}-labels-idx1-ubyte").write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 9, *[0, 1, 2] * 3]))


def _study():
    from uqdet.study.init import create_study

    create_study(Path("study"))
    params = Path("study/params.yaml")
    params.write_text(re.sub(r"https?://\S+", "absent.zip", params.read_text()))
    lock = (Path(__file__).parents[2] / "dvc.lock").read_text()
    Path("study/dvc.lock").write_text(lock[: lock.index("\n  train@") + 1])
    Path("study/data/base").mkdir()

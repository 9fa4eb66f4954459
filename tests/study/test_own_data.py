"""A profile on the user's files."""

import json
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.data import writers
from uqdet.core.params import read_yaml
from uqdet.io.images.source import local_path
from uqdet.study.profiles import own_data
from uqdet.study.profiles.detection import PROFILES, apply_profile

BDD = ["bike", "bus", "car", "motor", "person", "rider", "train", "truck"]
MIRROR = "http://dl.yf.io/bdd100k"


@pytest.fixture(autouse=True)
def fetches_from_loopback_alone(monkeypatch):
    def guarded(url, *rest, fetch=own_data.fetch):
        assert url.startswith("http://127.0.0.1:")
        fetch(url, *rest)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(own_data, "fetch", guarded)


def labels_of(*classes, empty=()):
    labels = writers.random_labels()
    names = [classes[number % len(classes)] for number in range(len(labels.boxes))]
    frames, boxes = labels.frames.drop(columns="timeofday"), labels.boxes.assign(label=names)
    return replace(labels, frames=frames, boxes=boxes, classes=(*classes, *empty))


def paths(params, labels, write=writers.write_coco):
    (params.parent / "photos").mkdir()
    return ["data.images=photos", f"data.labels={write(labels, params.parent / 'labels')}"]


def applied(params, profile, *pairs):
    notes = apply_profile(params, profile, pairs)
    return read_yaml(params), "\n".join(notes)


@pytest.mark.parametrize("profile", PROFILES)
def test_paths_in_the_command_select_files_and_everything_fits_the_labels(params, profile):
    values, notes = applied(params, profile, *paths(params, labels_of("dog", "cat")))
    assert (values["data"]["source"], values["base"]["split"]) == ("files", "train")
    assert values["data"]["classes"] == ["dog", "cat"] and "dog, cat" in notes
    assert list(values["names"].values()) == ["TEST", "SHIFTED", "KNOWN", "NOVEL"]
    assert values["data"]["shifted"]["attribute"] is None and "shift study is off" in notes
    assert values["novelty"]["enabled"] is False and "no object of a withheld class (bus, truck)" in notes


def test_kept_paths_select_nothing_but_count_where_the_source_is_files(params):
    demo, comments = read_yaml(params), params.read_text().count("#")
    applied(params, "tiny", *paths(params, labels_of("dog", "cat")))
    assert applied(params, "laptop")[0]["data"]["classes"] == ["dog", "cat"]
    values, notes = applied(params, "demo")
    assert values == demo | {"data": demo["data"] | {key: values["data"][key] for key in ("images", "labels")}}
    assert "unused" in notes and params.read_text().count("#") == comments


def test_a_given_source_wins_over_paths_and_says_that_they_are_unused(params):
    values, notes = applied(params, "tiny", *paths(params, labels_of("dog")), "data.source=synthetic")
    assert (values["data"]["source"], values["base"]["split"], values["data"]["classes"]) == (
        "synthetic",
        "pretrain",
        BDD,
    )
    assert "leaves data.images and data.labels unused" in notes


def test_the_users_pairs_win(params):
    pairs = ["data.classes=[cat]", "names={test: DAY}", "novelty.enabled=true", "novelty.withheld=[fox]"]
    values, notes = applied(
        params, "tiny", *paths(params, labels_of("dog", "cat")), *pairs, "data.shifted.values=[dusk]"
    )
    assert (values["data"]["classes"], values["data"]["shifted"]["attribute"]) == (["cat"], "timeofday")
    assert (values["names"]["test"], values["names"]["shifted"]) == ("DAY", "SHIFTED")
    assert (values["novelty"]["enabled"], values["novelty"]["withheld"]) == (True, ["fox"])
    assert "nothing to score" in notes


@pytest.mark.parametrize("form", ["coco", "yolo", "kitti", "bdd_combined"])
def test_no_class_of_any_format_is_left_out(params, form):
    classes = ["7", "car", "null", "traffic light"][form == "kitti" :]  # KITTI's classes are words
    values, _ = applied(params, "tiny", *paths(params, labels_of(*classes), writers.WRITERS[form]))
    assert values["data"]["classes"] == classes


def test_classes_follow_the_class_map(params):
    labels = labels_of("Car", "Van", "Misc", "Tram", "dog")
    class_map = "data.class_map={van: car, Misc: ignore, Tram: null, dog: animal, fox: wild}"
    assert applied(params, "tiny", *paths(params, labels), class_map)[0]["data"]["classes"] == ["car", "animal", "wild"]


@pytest.mark.parametrize(
    ("labels", "pairs", "expected"),
    [
        (labels_of("car", "bus", "truck"), [], (True, ["bus", "truck"], "car")),
        (labels_of("Car", "Truck"), [], (True, ["Truck"], "Car")),
        (labels_of("Car", "dog", empty=["Bus"]), [], (False, [], "Car")),
        (labels_of("Truck", "dog"), [], (False, ["Truck"], "car")),
        (labels_of("car", "lorry"), ["data.class_map={lorry: truck}"], (True, ["truck"], "car")),
        (labels_of("car", "bus"), ["data.classes=[car]"], (False, [], "car")),
        (labels_of("cat", "dog"), ["novelty.withheld=[cat]", "novelty.known=dog"], (True, ["cat"], "dog")),
        (labels_of("Bus", "Truck"), ["novelty.known=Bus"], (True, ["Truck"], "Bus")),
    ],
)
def test_novelty_takes_the_labels_own_names_or_is_switched_off(params, labels, pairs, expected):
    values, notes = applied(params, "tiny", *paths(params, labels), *pairs)
    assert tuple(values["novelty"][key] for key in ("enabled", "withheld", "known")) == expected
    assert ("switched off" in notes) == (not expected[0])


def test_own_frames_at_night_stay_shifted(params):
    labels = replace(labels_of("dog"), frames=writers.random_labels().frames)
    data = applied(params, "tiny", *paths(params, labels, writers.write_bdd_combined))[0]["data"]
    assert (data["classes"], data["shifted"]["attribute"]) == (["dog"], "timeofday")


@pytest.mark.parametrize("form", ["bdd", "bdd_combined", "det20"])
def test_bdd100k_changes_nothing_but_the_paths(params, form):
    expected, _ = applied(params, "thesis")
    values, notes = applied(params, "thesis", *paths(params, writers.random_labels(), writers.WRITERS[form]))
    expected["data"] |= {key: values["data"][key] for key in ("images", "labels")}
    assert (values, notes) == (expected, "")


@pytest.mark.parametrize(("category", "is_bdd"), [("traffic sign", True), ("pothole", False)])
def test_bdd100k_is_known_by_its_first_bytes(params, tmp_path, category, is_bdd):
    box = {"category": category, "box2d": {"x1": 5, "y1": 5, "x2": 20, "y2": 20}}
    # Cut short, so that reading all of it fails.
    (tmp_path / "det.json").write_text(json.dumps([{"name": "b1c66a42-6f7d68ca.jpg", "labels": [box]}])[:-1])
    _, notes = applied(params, "thesis", "data.images=.", "data.labels=det.json")
    assert (notes == "") == is_bdd


def test_labels_that_cannot_be_read_leave_the_profile_as_it_is_and_say_so(params, tmp_path):
    (tmp_path / "labels.json").write_text("{")
    values, notes = applied(params, "tiny", "data.images=.", "data.labels=labels.json")
    assert (values["data"]["source"], values["data"]["classes"]) == ("files", BDD)
    assert "classes were not taken from them" in notes and "not valid JSON" in notes


def test_labels_at_a_url_are_fetched_to_where_the_pipeline_looks(params, tmp_path):
    file = writers.write_coco(labels_of("dog"), tmp_path / "served") / "annotations/instances_train.json"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=file.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{file.name}"
        values, _ = applied(params, "tiny", f"data.images={url}.zip", f"data.labels={url}")
        _, notes = applied(params, "tiny", f"data.labels={url}.missing")
        server.shutdown()
    assert values["data"]["classes"] == ["dog"] and local_path(url).read_bytes() == file.read_bytes()
    assert "404" in notes and "data.images is kept from before" in notes


@pytest.mark.parametrize("pair", ["data.images=set", "data.labels=set", "data.labels=set/data.yaml"])
def test_one_path_that_holds_images_and_labels_stands_for_both(params, tmp_path, pair):
    folder = writers.write_yolo(labels_of("dog"), tmp_path / "set")
    data = applied(params, "tiny", pair)[0]["data"]
    assert (data["images"], data["classes"]) == (str(folder), ["dog"]) and data["labels"].startswith(str(folder))


@pytest.mark.parametrize(("given", "other"), [(0, "labels"), (1, "images")])
def test_one_path_alone_says_that_the_other_is_still_the_mirror(params, given, other):
    values, notes = applied(params, "tiny", paths(params, labels_of("dog"))[given])
    assert values["data"]["source"] == "files" and values["data"][other].startswith(MIRROR)
    assert f"data.{other} is still BDD100K's mirror" in notes

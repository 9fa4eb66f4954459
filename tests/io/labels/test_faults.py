import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data import writers
from tests.data.writers import assert_same_labels, random_labels, write_json, zipped
from uqdet.core.errors import UqdetError
from uqdet.datasets.prepare import prepare
from uqdet.io import jsonfile
from uqdet.io.images.files import ImageFiles
from uqdet.io.images.source import open_source
from uqdet.io.labels.read import read_labels

LABELS = random_labels()


@pytest.fixture
def frames():
    return [frame for _, frame in writers.bdd_frames(LABELS)]


@pytest.fixture(params=["whole", "streamed"])
def either_parser(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(jsonfile, "STREAM_ABOVE_BYTES", 0)


@pytest.fixture(scope="module", params=["bdd_combined", "coco"])
def long_files(request, tmp_path_factory):
    """Labels, and the text of their files, with characters of several bytes across the chunks' ends."""
    labels, folder = random_labels(300), tmp_path_factory.mktemp("long")
    paths = writers.WRITERS[request.param](labels, folder).rglob("*.json")
    return labels, {path.name: path.read_text().replace('"name"', f'"note": "{"街" * 90}", "name"') for path in paths}


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_json_in_any_unicode_encoding_whole_or_streamed(tmp_path, either_parser, long_files, encoding):
    labels, texts = long_files
    (folder := tmp_path / "labels").mkdir()
    for name, text in texts.items():
        (folder / name).write_text(text, encoding)
    assert_same_labels(read_labels(zipped(folder)), labels)


def test_loose_spellings_give_the_clean_result(tmp_path, frames):
    clean = read_labels(write_json(tmp_path / "clean.json", frames))
    frames[0]["name"] = "f0000"
    frames[1]["name"] = "images/100k/f0001.JPG"
    frames[-1]["labels"] = None
    box = frames[2]["labels"][0]["box2d"]
    box |= {key: str(value) for key, value in box.items()}
    frames[2]["labels"][0]["attributes"]["crowd"] = "False"
    frames[3]["labels"].append({"category": "lane", "poly2d": []})
    assert_same_labels(read_labels(write_json(tmp_path / "loose.json", {"frames": [*frames[::-1], frames[4]]})), clean)


def test_a_frame_labelled_twice_differently(tmp_path):
    writers.write_bdd_combined(LABELS, tmp_path)
    writers.write_det20(random_labels(seed=1), tmp_path)
    with pytest.raises(UqdetError, match=r"labelled twice.*bdd100k_labels_images_train\.json and .*det_train\.json"):
        read_labels(tmp_path)


def test_two_packings_of_the_same_labels(tmp_path):
    assert_same_labels(read_labels(writers.write_bdd(LABELS, writers.write_det20(LABELS, tmp_path))), LABELS)


def test_a_frame_in_two_parts_is_scored_once_and_never_trained_on(tmp_path, frames, caplog):
    write_json(tmp_path / "det_train.json", frames[:5])
    write_json(tmp_path / "det_val.json", frames[4:])
    assert list(read_labels(tmp_path).frames["part"]) == ["train"] * 4 + ["val"] * 8
    assert "f0004.jpg is in both train (det_train.json) and val" in caplog.text
    with pytest.raises(UqdetError, match=r"f0004\.jpg is in both train \(det_train\.json\) and val"):
        prepare(tmp_path, ImageFiles(open_source(tmp_path)), LABELS.classes, {})


def test_reversed_and_empty_boxes_are_reported(tmp_path, caplog):
    content = writers.coco_content(LABELS)
    x, y, width, height = content["annotations"][0]["bbox"]
    content["annotations"][0]["bbox"] = [x + width, y, -width, height]
    first = content["annotations"][0]
    content["annotations"] += [first | {"bbox": [5, 5, 0, 9]}, first | {"bbox": [70, 5, 9, 9]}]
    labels = read_labels(write_json(tmp_path / "a.json", content))
    assert labels.boxes["x1"].tolist() == pytest.approx(LABELS.boxes["x1"].tolist())
    for reason in ("reversed corners put in order: 1", "no width or no height: 1", "outside the image: 1"):
        assert reason in caplog.text


def test_boxes_in_another_convention_are_refused(tmp_path, frames):
    for item in (item for frame in frames for item in frame["labels"]):
        box = item["box2d"]
        box |= {"x2": box["x2"] - box["x1"], "y2": box["y2"] - box["y1"]}
    with pytest.raises(UqdetError, match=r"boxes are faulty.*reversed"):
        read_labels(write_json(tmp_path / "a.json", frames))


@pytest.mark.parametrize("value", [float("nan"), float("inf"), None, "12,5", True, [1]])
def test_a_bad_number_is_named_with_its_place(tmp_path, frames, value):
    frames[3]["labels"][0]["box2d"]["y2"] = value
    with pytest.raises(UqdetError, match=r"a\.json, frame f0003\.jpg, object 1: y2 is"):
        read_labels(write_json(tmp_path / "a.json", frames))


def test_a_streamed_file_says_how_many_entries_precede_its_fault(tmp_path, frames, monkeypatch):
    monkeypatch.setattr(jsonfile, "STREAM_ABOVE_BYTES", 0)
    (tmp_path / "a.json").write_text(json.dumps([*frames[:5], float("nan"), *frames[5:]]))
    with pytest.raises(UqdetError, match="after 5 entries: not valid JSON"):
        read_labels(tmp_path)


def test_a_truncated_file(tmp_path, frames, either_parser):
    (tmp_path / "a.json").write_text(json.dumps(frames)[:-200])
    with pytest.raises(UqdetError, match=r"a\.json, (line 1, column|after \d+ entries).*cut short"):
        read_labels(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \r\n".encode("utf-16"), r"a\.json is empty"),
        ('[\n{"name": "é"}]'.encode("cp1252"), r"a\.json, line 2: this is not UTF-8"),
    ],
)
def test_an_empty_file_and_one_in_a_legacy_encoding(tmp_path, content, message):
    (tmp_path / "a.json").write_bytes(content)
    with pytest.raises(UqdetError, match=message):
        read_labels(tmp_path)


def test_deep_nesting_is_refused_but_not_brackets_in_text(tmp_path, frames, either_parser):
    frames[0]["attributes"]["note"] = '\\"' + "[{" * 100 + "\\"
    assert len(read_labels(write_json(tmp_path / "a.json", frames)).frames) == 12
    (tmp_path / "a.json").write_text("[" * 100_000)
    with pytest.raises(UqdetError, match=r"a\.json is nested too deeply"):
        read_labels(tmp_path)


def test_an_archive_of_images_is_not_labels(tmp_path):
    with pytest.raises(UqdetError, match=r"holds 12 images and no label files\. Use bdd100k_labels\.zip"):
        read_labels(zipped(writers.write_images(LABELS, tmp_path / "images")))


def test_a_damaged_archive(tmp_path):
    path = zipped(writers.write_bdd(LABELS, tmp_path / "labels"))
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b"daytime", b"daytimf", 1))
    with pytest.raises(UqdetError, match=r"labels\.zip:100k/\w+/f\d+\.json is damaged"):
        read_labels(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UqdetError, match="not a whole zip"):
        read_labels(path)


def test_a_member_that_points_outside_its_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "labels.zip", "w") as archive:
        archive.writestr("../a.json", "[]")
    with pytest.raises(UqdetError, match="points outside"):
        read_labels(tmp_path / "labels.zip")


KEYS = ["name", "labels", "frames", "objects", "box2d", "category", "attributes", "size", "images", "id", "bbox", "x1"]
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=6,
)


@pytest.mark.slow
@given(st.booleans(), ANY_JSON, st.data())
def test_any_value_anywhere_gives_labels_or_a_message(tmp_path_factory, coco, value, data):
    labels = random_labels(3)
    content = parent = writers.coco_content(labels) if coco else [frame for _, frame in writers.bdd_frames(labels)]
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not (isinstance(parent[key], dict | list) and parent[key] and data.draw(st.integers(0, 3))):
            break
        parent = parent[key]
    parent[key] = value
    try:
        boxes = read_labels(write_json(tmp_path_factory.getbasetemp() / "any.json", content)).boxes
    except UqdetError as error:
        assert "any.json" in str(error)
    else:
        assert ((boxes["x1"] < boxes["x2"]) & (boxes["y1"] < boxes["y2"])).all()


def test_a_reversed_inclusive_box_keeps_its_last_pixel(tmp_path, caplog):
    corners = [(0, 0, 9, 9 + number) for number in range(9)] + [(110, 60, 100, 50)]
    objects = [{"category": "car", "box2d": dict(zip(("x1", "y1", "x2", "y2"), each, strict=True))} for each in corners]
    labels = read_labels(write_json(tmp_path / "labels.json", [{"name": "a.jpg", "labels": objects}]))
    assert labels.boxes.iloc[-1][["x1", "y1", "x2", "y2"]].tolist() == [100, 50, 111, 61]
    assert "reversed corners" in caplog.text

"""Results that mean their ids and boxes otherwise than the labels do, and weak detectors that do not."""

import re
from dataclasses import replace

import numpy as np
import pytest

import uqdet
from tests.data import writers
from tests.data.writers import random_labels, write_json
from uqdet.core.errors import UqdetError
from uqdet.io.labels.read import read_labels
from uqdet.io.read import read_predictions

CORNERS = ["x1", "y1", "x2", "y2"]
TRUTH = random_labels(size=(640, 480))
# COCO's ids, and their positions among its 80 classes.
COCO = {"person": (1, 0), "car": (3, 2), "dog": (18, 16), "horse": (19, 17), "cup": (47, 41), "oven": (79, 69)}
COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
EIGHTY = [next((name for name, ids in COCO.items() if ids[1] == index), f"c{index}") for index in range(80)]


def with_classes(*names, classes=None):
    boxes = TRUTH.boxes.assign(label=[names[row % len(names)] for row in range(len(TRUTH.boxes))])
    return replace(TRUTH, boxes=boxes, classes=tuple(classes or names))


def results_of(truth, ids=None, image=lambda name: f"{name}.jpg", box=lambda *xywh: xywh):
    """A perfect detector's. Without `ids`, classes are named."""
    return [
        {"image_id": image(row.image), "score": 0.9, "bbox": box(row.x1, row.y1, row.x2 - row.x1, row.y2 - row.y1)}
        | ({"category_id": ids[row.label]} if ids else {"category_name": row.label})
        for row in truth.boxes.itertuples()
    ]


def assert_perfect(detections, truth=TRUTH):
    assert detections.rows[["image", "label"]].to_dict("list") == truth.boxes[["image", "label"]].to_dict("list")
    assert detections.boxes == pytest.approx(truth.boxes[CORNERS].to_numpy())


@pytest.fixture
def coco(tmp_path):
    def labels(truth=TRUTH, ids=None, change=lambda content: None):
        content = writers.coco_content(truth)
        new = {item["id"]: ids[item["name"]] if ids else item["id"] for item in content["categories"]}
        for key, items in {"id": content["categories"], "category_id": content["annotations"]}.items():
            for item in items:
                item[key] = new[item[key]]
        change(content)
        return read_labels(write_json(tmp_path / "labels.json", content))

    return labels


@pytest.fixture
def read(tmp_path):
    return lambda results, labels, **options: read_predictions(
        write_json(tmp_path / "p.json", results), labels, **options
    )


def advice_of(read, results, labels):
    """The options that a refusal names first, as keyword arguments."""
    with pytest.raises(UqdetError) as refusal:
        read(results, labels)
    advice = re.search(r"Give ((--\S+ [^\s,]+ ?)+)", str(refusal.value))[1].split()
    return {flag[2:].replace("-", "_"): value for flag, value in zip(advice[::2], advice[1::2], strict=True)}


@pytest.mark.parametrize(
    ("box", "options"),
    [
        (lambda x, y, w, h: [x, y, x + w, y + h], {"box_format": "xyxy"}),
        (lambda x, y, w, h: [x + w / 2, y + h / 2, w, h], {"box_format": "cxcywh"}),
        (lambda x, y, w, h: [0.8 * x, y * 16 / 15, 0.8 * w, h * 16 / 15], {"box_scale": "512x512"}),
        (lambda x, y, w, h: [x, y + 80, w, h], {"box_scale": "letterbox:640x640"}),
        (
            lambda x, y, w, h: [y / 0.48, x / 0.64, (y + h) / 0.48, (x + w) / 0.64],
            {"box_format": "yxyx", "box_scale": "1000x1000"},
        ),
    ],
)
def test_other_boxes_are_refused_with_the_option_that_reads_them(coco, read, box, options):
    labels, results = coco(), results_of(TRUTH, box=box)
    assert advice_of(read, results, labels) == options
    assert_perfect(read(results, labels, **options))


def of_many_shapes(frames=30, seed=0):
    """Labels on wide, tall and square images, and `(boxes, 2)` the size of each box's image."""
    truth = random_labels(frames, seed, (400, 400))
    sizes = np.resize([[640, 480], [400, 700], [500, 500]], (frames, 2))
    truth = replace(truth, frames=truth.frames.assign(width=sizes[:, 0], height=sizes[:, 1]))
    return truth, truth.frames.set_index("image").loc[truth.boxes["image"], ["width", "height"]].to_numpy()


@pytest.mark.parametrize("scale", ["padded", "padded-evenly", "swapped", "fit:1x1", "letterbox:1x1"])
def test_fractions_of_another_size_are_refused_with_the_option_that_reads_them(coco, read, scale):
    truth, sizes = of_many_shapes()
    boxes, size, side = truth.boxes[CORNERS].to_numpy(), np.tile(sizes, 2), sizes.max(axis=1, keepdims=True)
    written = {
        "padded": boxes / side * size,
        "padded-evenly": (boxes + (side - size) / 2) / side * size,
        "swapped": boxes / size * size[:, ::-1],
        "fit:1x1": boxes / side,
        "letterbox:1x1": (boxes + (side - size) / 2) / side,
    }[scale]
    labels = coco(truth)
    results = results_of(replace(truth, boxes=truth.boxes.assign(**dict(zip(CORNERS, written.T, strict=True)))))
    assert advice_of(read, results, labels) == {"box_scale": scale}
    assert_perfect(read(results, labels, box_scale=scale), truth)


@pytest.mark.parametrize(("spread", "shrink"), [(0.3, 1), (0.1, 0.8), (2, 1)])
def test_a_weak_detector_on_images_of_many_shapes_is_read_as_it_is(coco, read, spread, shrink):
    truth, _ = of_many_shapes(60)
    rng, boxes = np.random.default_rng(0), truth.boxes[CORNERS].to_numpy()
    size = boxes[:, 2:] - boxes[:, :2]
    low = boxes[:, :2] + size * rng.normal(0, spread, size.shape)
    loose = np.hstack([low, low + shrink * size * rng.lognormal(0, 0.2, size.shape)])
    weak = replace(truth, boxes=truth.boxes.assign(**dict(zip(CORNERS, loose.T, strict=True))))
    assert_perfect(read(results_of(weak), coco(truth)), weak)


@pytest.mark.parametrize(
    ("part", "parts"), [(None, {"val"}), ("all", {"train", "val"}), ("train", {"train"}), ("val", {"val"})]
)
def test_results_that_span_train_and_val_are_scored_on_val(part, parts, caplog):
    blind_on_val = results_of(TRUTH.select(TRUTH.frames["image"][TRUTH.frames["part"] == "train"]))
    blind_on_val += [each | {"bbox": [0, 0, 3, 3]} for each in results_of(TRUTH) if each not in blind_on_val]
    evaluation = uqdet.evaluate(TRUTH, blind_on_val, part=part, analyses=["accuracy"], intervals=False)
    map50 = evaluation.summary["map50"]
    assert (map50 > 0, map50 < 1) == ("train" in parts, "val" in parts)
    assert ("--part all keeps them" in caplog.text) == (part is None)


def test_a_part_that_the_results_lack_is_refused(read):
    with pytest.raises(UqdetError, match=r"--part test: .* 8 of train, 3 of val"):
        read(results_of(TRUTH), TRUTH, part="test")


def test_a_user_who_insists_is_warned(coco, read, caplog):
    results = results_of(TRUTH, box=lambda *xywh: [value / 2 for value in xywh])
    assert read(results, coco(), box_scale="pixels").boxes == pytest.approx(TRUTH.boxes[CORNERS].to_numpy() / 2)
    assert "resized" in caplog.text


@pytest.mark.parametrize(("scale", "factor"), [("0.5", 0.5), ("fit:1333x800", 800 / 480), ("fit:320x320", 0.5)])
def test_standard_deviations_are_resized_with_their_boxes(read, scale, factor):
    results = results_of(TRUTH, box=lambda *xywh: [value * factor for value in xywh])
    results = [item | {"bbox_std": [factor, 2 * factor, 3 * factor, 4 * factor]} for item in results]
    detections = read(results, None, box_scale=scale, image_size=(640, 480))
    assert detections.boxes == pytest.approx(TRUTH.boxes[CORNERS].to_numpy())
    assert detections.box_variance()[0] == pytest.approx([1, 4, 9, 16])


def test_impossible_boxes_are_read_in_the_one_way_that_fits(tmp_path, coco, read, caplog):
    fractions = results_of(TRUTH, box=lambda x, y, w, h: [(x + w / 2) / 640, (y + h / 2) / 480, w / 640, h / 480])
    assert_perfect(read(fractions, coco()))
    assert "--box-format cxcywh" in caplog.text and "--box-scale fractions" in caplog.text
    with pytest.raises(UqdetError, match=r"look normalised.*--box-scale fractions with --image-size"):
        read(fractions, None)
    lines = [f"{item['image_id']},{item['category_name']},{str(item['bbox'])[1:-1]},0.9" for item in results_of(TRUTH)]
    (tmp_path / "p.csv").write_text("\n".join(["image,label,x1,y1,x2,y2,score", *lines]))
    assert_perfect(read_predictions(tmp_path / "p.csv", coco()))
    assert "--box-format xywh" in caplog.text


def test_coco_positions_on_coco_ids_show_in_the_rare_classes(coco, read):
    truth = with_classes("person", "person", "car", "person", "dog", classes=EIGHTY)
    labels = coco(truth, dict(zip(EIGHTY, COCO_IDS, strict=True)))
    results = results_of(truth, {name: position + 1 for name, (_, position) in COCO.items()})
    assert advice_of(read, results, labels) == {"class_ids": "from-1"}
    assert_perfect(read(results, labels, class_ids="from-1"), truth)


@pytest.mark.parametrize(
    ("used", "classes", "ids"),
    [
        ("abc", "abc", {"a": 0, "b": 1, "c": 2}),
        ("abc", "abc", {"a": 1, "b": 2, "c": 3}),
        ("a", "ab", {"a": 1}),
        ("b", "abc", {"b": 1}),
        (["person", "cup", "oven"], EIGHTY, {name: key for name, (key, _) in COCO.items()}),
        (["c79"], [f"c{index}" for index in range(80)], {"c79": 90}),
        (["dog", "car"], ["dog", "car"], {name: position for name, (_, position) in COCO.items()}),
    ],
)
def test_the_numbering_of_results_on_yolo_labels(tmp_path, read, used, classes, ids):
    truth = with_classes(*used, classes=classes)
    found = read(results_of(truth, ids), read_labels(writers.write_yolo(truth, tmp_path / "yolo")))
    assert_perfect(found[found.rows["image"].argsort(kind="stable")], writers.as_named_in("yolo", truth))


def test_yolo_names_with_gaps_keep_their_numbers(tmp_path, read):
    truth = with_classes("a", "c", "h", classes="abcdefgh")
    (writers.write_yolo(truth, tmp_path / "yolo") / "data.yaml").write_text("names: {0: a, 2: c, 7: h}")
    found = read(results_of(truth, {"a": 0, "c": 2, "h": 7}), read_labels(tmp_path / "yolo"))
    assert_perfect(found[found.rows["image"].argsort(kind="stable")], writers.as_named_in("yolo", truth))


def test_a_numbering_that_nothing_settles_is_asked_for(tmp_path, read):
    truth = with_classes("b", classes="abc")
    labels = read_labels(writers.write_yolo(truth, tmp_path / "yolo"))
    results = results_of(truth, {"b": 1}, box=lambda *_: [1, 1, 3, 3])
    with pytest.raises(UqdetError, match=r"--class-ids labels \(1 is b\) or from-1 \(1 is a\)"):
        read(results, labels)
    assert set(read(results, labels, class_ids="from-1").rows["label"]) == {"a"}


def test_labels_without_ids_take_a_numbering_only_if_every_class_fits(read):
    truth = with_classes("car", "car", "car", "person", classes=TRUTH.classes)
    assert_perfect(read(results_of(truth, {"car": 2, "person": 0}), truth), truth)  # COCO's 80
    results = results_of(truth, {"car": 2, "person": 7})
    with pytest.raises(UqdetError, match="do not number their classes"):
        read(results, truth)
    assert_perfect(read(results, truth, class_map={2: "car", "7": "person"}), truth)


@pytest.mark.parametrize("first", [0, 1])
def test_roboflows_root_is_no_class(coco, read, first):
    def add_root(content):
        children = [item | {"supercategory": "b"} for item in content["categories"]]
        content["categories"] = [{"id": 0, "name": "b", "supercategory": "none"}, *children]

    truth = with_classes("a", "b", "c")
    labels = coco(truth, {"a": 1, "b": 2, "c": 3}, add_root)
    assert labels.classes == ("a", "b", "c")
    assert_perfect(read(results_of(truth, {"a": first, "b": first + 1, "c": first + 2}), labels), truth)


def test_a_detectors_other_classes_are_left_out_and_counted(coco, read, caplog):
    truth, ids = with_classes("person", "car"), {"person": 1, "car": 3}
    results = results_of(truth, ids)
    other = results[0] | {"bbox": [1, 1, 9, 9]}
    extra = [other | {"category_id": 18}, other | {"category_id": 18, "score": 0.1}, other | {"category_name": "yak"}]
    assert_perfect(read(results + extra, coco(truth, ids)), truth)
    assert "left out: dog (2), yak (1)" in caplog.text


def test_ids_that_are_text(coco, read):
    ids = {name: f"n0{len(name)}{name[:3]}" for name in TRUTH.classes}
    assert_perfect(read(results_of(TRUTH, ids), coco(TRUTH, ids)))


def test_an_accent_may_be_stored_either_way(coco, read):
    truth = with_classes("caf\u00e9", "car")
    assert_perfect(read(results_of(with_classes("cafe\u0301", "car")), coco(truth)), truth)


def test_a_class_under_another_name_is_refused(coco, read):
    truth = with_classes("person", "car")
    results = results_of(replace(truth, boxes=truth.boxes.replace("car", "auto")))
    assert advice_of(read, results, coco(truth)) == {"class_map": "auto=car"}
    assert_perfect(read(results, coco(truth), class_map={"auto": "car"}), truth)
    assert set(read(results, coco(truth), class_map={"auto": None}).rows["label"]) == {"person"}
    with pytest.raises(UqdetError, match="sends auto to cra, which is no class"):
        read(results, coco(truth), class_map={"auto": "cra"})


def test_two_swapped_classes_among_many_are_named(coco, read, caplog):
    truth = with_classes("a", "b", "c", "c", "c")
    labels, results = coco(truth, {"a": 1, "b": 2, "c": 3}), results_of(truth, {"a": 2, "b": 1, "c": 3})
    read(results, labels)
    assert "--class-map a=b --class-map b=a" in caplog.text
    assert_perfect(read(results, labels, class_map={"a": "b", "b": "a"}), truth)


def test_classes_that_differ_by_case_and_images_that_differ_by_extension(coco, read):
    truth = with_classes("K", "k")
    labels = coco(truth, change=lambda content: content["images"][1].update(file_name="f0000.png"))
    truth = replace(truth, boxes=truth.boxes.replace({"f0000": "f0000.jpg", "f0001": "f0000.png"}))
    assert_perfect(read(results_of(truth, image=lambda name: f"val/{name}"), labels), truth)
    with pytest.raises(UqdetError, match=r"f0000 may be f0000\.jpg or f0000\.png"):
        read(results_of(truth, image=lambda name: name[:5]), labels)
    with pytest.raises(UqdetError, match=r"f0000\.jpg and f0000\.png both match"):
        read(results_of(truth, image=str), coco(with_classes("K", "k")))


def numbered(number):
    """TRUTH, with the nth frame named by `number(n)`."""
    names = {image: f"{number(index):06d}" for index, image in enumerate(TRUTH.frames["image"])}
    return replace(TRUTH, frames=TRUTH.frames.replace(names), boxes=TRUTH.boxes.replace(names))


def test_image_ids_that_are_the_numbers_in_the_file_names(coco, read, caplog):
    truth = numbered(lambda index: 120 - 10 * index)  # the labels' ids, the other way round
    results = results_of(truth, image=int)
    assert advice_of(read, results, coco(truth)) == {"image_ids": "stems"}
    assert_perfect(read(results, coco(truth), image_ids="stems"), truth)
    truth = numbered(lambda index: index)
    assert_perfect(read(results_of(truth, image=int), coco(truth)), truth)
    assert "--image-ids stems" in caplog.text


@pytest.mark.parametrize("write", [writers.write_yolo, writers.write_coco])
def test_of_parts_that_number_their_frames_alike_the_one_that_fits_is_used(tmp_path, read, write):
    val = replace(TRUTH, frames=TRUTH.frames.assign(part="val"))
    other = random_labels(seed=1, size=(640, 480))
    write(replace(other, frames=other.frames.assign(part="train")), write(val, tmp_path / "data"))
    labels = read_labels(tmp_path / "data")
    image = (lambda name: 10 * int(name[1:]) + 10) if write is writers.write_coco else str
    folders = read(results_of(TRUTH, image=image), labels).frames["image"].str.rpartition("/")[0]
    assert set(folders) == {"images/val" if write is writers.write_yolo else "val"}
    with pytest.raises(UqdetError, match="Give --labels the file or folder of one part"):
        read(results_of(TRUTH, image=image, box=lambda *_: [1, 1, 3, 3]), labels)


@pytest.mark.slow
@pytest.mark.parametrize("frames", [2, 5, 40])
@pytest.mark.parametrize("flaw", ["untrained", "loose", "off to one side", "half blind", "guesses classes"])
def test_a_weak_detector_is_read_as_it_is(coco, read, frames, flaw):
    for seed in range(2):
        rng, truth = np.random.default_rng(seed), random_labels(frames, seed, (640, 480))
        labels, boxes = coco(truth, {name: key for key, name in enumerate(truth.classes, start=1)}), truth.boxes
        boxes = boxes.sample(frac={"untrained": 10, "half blind": 0.5}.get(flaw, 1), replace=True, random_state=seed)
        low, size = boxes[["x1", "y1"]].to_numpy(), boxes[["x2", "y2"]].to_numpy() - boxes[["x1", "y1"]].to_numpy()
        if flaw == "untrained":
            low, size = rng.uniform(0, 300, low.shape), rng.uniform(20, 300, low.shape)
        spread = 0.25 if flaw == "loose" else 0.04
        low = low + size * rng.normal(0.15 * (flaw == "off to one side"), spread, low.shape)
        size = size * rng.lognormal(0, spread, low.shape)
        is_guess = rng.random(len(boxes)) < (1 if flaw in ("untrained", "guesses classes") else 0.3)
        weak = boxes.assign(label=np.where(is_guess, rng.choice(truth.classes, len(boxes)), boxes["label"]))
        weak[CORNERS] = np.hstack([low, low + size])
        weak = replace(truth, boxes=weak)
        results = results_of(weak, {name: key for key, name in enumerate(truth.classes, start=1)})
        assert_perfect(read(results, labels), weak)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"box_format": "ltrb"}, "box_format is 'ltrb'"), ({"box_scale": "0x5"}, "--box-scale is '0x5'")],
)
def test_an_unknown_option_value(read, options, message):
    with pytest.raises(UqdetError, match=message):
        read(results_of(TRUTH), None, **options)


def test_results_on_the_wrong_frames_get_a_warning(coco, read, caplog):
    truth = random_labels(40, 0, (640, 480))
    names, labels = list(truth.frames["image"]), coco(truth)
    read(results_of(truth), labels)
    assert "other frames" not in caplog.text
    lucky = results_of(truth)[:4]
    read(lucky + results_of(truth, image=lambda name: f"{names[names.index(name) - 20]}.jpg"), labels)
    assert "no better than in other frames" in caplog.text

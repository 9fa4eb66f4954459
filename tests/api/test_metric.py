import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.stats import norm

import uqdet
from tests.forked import run_forked

torchmetrics = pytest.importorskip("torchmetrics")
FRAMES, STD = 15, 2.0


def frame(number, with_id=False, run=0):
    """Four objects, found with an error of STD, and a false detection. Another `run` differs in the last digits."""
    rng = np.random.default_rng(number)
    corner = rng.uniform(20, 40, (4, 2)) + 150 * np.arange(4)[:, None]
    boxes, labels = np.hstack([corner, corner + rng.uniform(70, 90, (4, 2))]), np.array([1, 1, 2, 2])
    found = np.vstack([boxes + rng.normal(0, STD, (4, 4)) + 1e-5 * run, [500, 10, 550, 60]])
    output = {"boxes": found, "scores": rng.uniform(0.5, 1, 5), "labels": [*labels, 1], "bbox_std": [[STD] * 4] * 5}
    target = {"boxes": boxes, "labels": labels} | ({"image_id": number} if with_id else {})
    return [{key: torch.tensor(value) for key, value in each.items()} for each in (output, target)]


def scored(frames, metric=None):
    metric = metric or uqdet.DetectionMetric()
    for start in range(0, len(frames), 4):
        metric.update(*map(list, zip(*frames[start : start + 4], strict=True)))
    return {name: float(value) for name, value in metric.compute().items()}


def coco_ap(frames):
    def rows(side):
        for image, entry in enumerate(each[side] for each in frames):
            for row, (x1, y1, x2, y2) in enumerate(entry["boxes"].tolist()):
                box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
                score = {"score": float(entry["scores"][row])} if "scores" in entry else {"id": 10 * image + row + 1}
                yield {"image_id": image, "category_id": int(entry["labels"][row]), **box, **score}

    truth, images = COCO(), [{"id": image} for image in range(len(frames))]
    truth.dataset = {"info": {}, "images": images, "categories": [{"id": 1}, {"id": 2}], "annotations": list(rows(1))}
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(list(rows(0))), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return evaluation.stats[:2]


def test_the_numbers_are_those_of_pycocotools_and_of_the_true_noise():
    values = scored(frames := [frame(number) for number in range(FRAMES)])
    assert [values["coco_ap"], values["coco_ap50"]] == pytest.approx(coco_ap(frames), abs=1e-6)
    errors = torch.cat([output["boxes"][:4] - target["boxes"] for output, target in frames])
    assert values["box_nll"] == pytest.approx(-norm.logpdf(errors, scale=STD).mean(), abs=1e-5)


def test_scores_of_0_9_that_are_right_four_times_in_five_are_off_by_0_1():
    frames = [frame(number) for number in range(FRAMES)]
    frames = [(output | {"scores": torch.full((5,), 0.9)}, target) for output, target in frames]
    assert scored(frames)["d_ece"] == pytest.approx(0.1, abs=1e-6)


def test_it_resets_and_works_in_a_collection():
    metrics = torchmetrics.MetricCollection({"detection": uqdet.DetectionMetric()}, prefix="val_")
    output, target = frame(99)
    assert metrics([output | {"boxes": output["boxes"] + 50}], [target])["val_map50"] == 0
    metrics.reset()
    frames = [frame(number) for number in range(4)]
    assert scored(frames, metrics)["val_coco_ap"] == pytest.approx(coco_ap(frames)[0], abs=1e-6)


@pytest.mark.parametrize("count", [0, 100])
def test_an_untrained_model_scores_zero_and_stops_no_run(count):
    generator = torch.Generator().manual_seed(0)

    def noise():
        boxes = torch.rand(count, 2, 2, generator=generator).sort(dim=1).values.reshape(-1, 4)
        labels = torch.randint(91, (count,), generator=generator)
        return {"boxes": boxes, "scores": torch.rand(count, generator=generator) / 20, "labels": labels}

    values = scored([(noise(), frame(number)[1]) for number in range(FRAMES)])
    assert values["map50"] == 0
    assert np.isnan(values["box_nll"])


def test_a_bad_batch_is_refused_at_once():
    with pytest.raises(uqdet.UqdetError, match="preds has 1 images and target has 2"):
        uqdet.DetectionMetric().update([frame(0)[0]], [frame(0)[1]] * 2)


@pytest.mark.slow
def test_two_processes_whose_sampler_repeats_a_frame_get_the_numbers_of_one(tmp_path, loopback_only):
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(loopback_only), "WORLD_SIZE": "2"}
    shared["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    run_forked(["python", __file__, tmp_path], env=os.environ | shared)
    frames = [frame(number) for number in range(FRAMES)]
    expected = scored(frames)
    assert scored([*frames, frame(0, run=1)]) != pytest.approx(expected, abs=1e-4)  # so a repeat would show
    for rank in "01":
        for case, values in json.loads((tmp_path / f"{rank}.json").read_text()).items():
            assert values == pytest.approx(expected, abs=1e-4), case


def one_of_two(rank):
    torch.distributed.init_process_group("gloo", rank=rank)
    sampler = torch.utils.data.DistributedSampler(range(FRAMES))
    results = {
        "with ids": scored([frame(number, True, rank) for number in sampler]),
        "without ids": scored([frame(number, False, rank) for number in sampler]),
        "one process has no frames": scored([frame(number) for number in range(FRAMES * rank)]),
    }
    Path(sys.argv[1], f"{rank}.json").write_text(json.dumps(results))
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(one_of_two, nprocs=2, start_method="fork")


def test_a_class_that_no_target_has_counts_as_wrong():
    """An untrained model may give every box such a class."""
    frames = [frame(number) for number in range(FRAMES)]
    wrong = {"labels": torch.full((5,), 7), "scores": torch.full((5,), 0.9)}
    values = scored([(output | wrong, target) for output, target in frames])
    assert [values["map50"], values["d_ece"]] == pytest.approx([0, 0.9])


def test_an_empty_batch_gives_no_numbers():
    (metric := uqdet.DetectionMetric()).update([], [])
    assert all(value.isnan() for value in metric.compute().values())

"""From sums per image to metrics, against the same metrics taken on all pixels by other code."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.metrics import accuracy_score, jaccard_score, log_loss

from uqdet.analysis.params import Statistics
from uqdet.pixels.analysis.run import analyse
from uqdet.pixels.prediction import PixelPrediction
from uqdet.pixels.sums import errors_after, sums_of

SHAPE = (40, 20, 30)
CLASSES = ("a", "b", "c", "d")


def in_batches(predicted, targets):
    def part(rows):
        return PixelPrediction(*(None if each is None else each[rows] for each in vars(predicted).values()))

    return pd.concat(sums_of(part(slice(at, at + 7)), targets[at : at + 7], at) for at in range(0, len(targets), 7))


def findings(sums, task):
    return analyse("model", {"test": sums}, task, CLASSES, "synthetic", Statistics(resamples=400))


def estimate(found, metric, group=""):
    return found.estimates["test", metric, group]


def classes(shape, sharpness=1.0):
    """The truth is drawn from the probabilities that a sharpness of 1 states."""
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (*shape, len(CLASSES)))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(-1)
    stated = softmax(sharpness * logits, axis=-1)
    entropy = stats.entropy(stated, axis=-1)
    return PixelPrediction(stated.argmax(-1), entropy, rng.random(shape), np.moveaxis(stated, -1, 1)), truth


def test_segmentation_agrees_with_scikit_learn():
    predicted, truth = classes(SHAPE)
    truth[:, :3] = truth[5] = -1
    found, kept = findings(in_batches(predicted, truth), "segmentation"), truth >= 0
    pair = truth[kept], predicted.prediction[kept]
    assert estimate(found, "miou").value == pytest.approx(jaccard_score(*pair, average="macro"))
    assert [estimate(found, "iou", name).value for name in CLASSES] == pytest.approx(jaccard_score(*pair, average=None))
    assert estimate(found, "accuracy").value == pytest.approx(accuracy_score(*pair))
    assert estimate(found, "nll").value == pytest.approx(
        log_loss(pair[0], np.moveaxis(predicted.probabilities, 1, -1)[kept])
    )
    assert estimate(found, "aleatoric").value == pytest.approx(predicted.aleatoric[kept].mean())


def test_a_class_without_labels_is_left_out_of_the_mean_even_where_it_is_predicted():
    predicted, truth = classes(SHAPE)
    truth[truth == 3] = 0
    miou = estimate(findings(in_batches(predicted, truth), "segmentation"), "miou")
    pair = truth.ravel(), predicted.prediction.ravel()
    assert miou.value == pytest.approx(jaccard_score(*pair, labels=[0, 1, 2], average="macro"))
    assert miou.note.endswith(": d")


@pytest.mark.parametrize("sharpness", [1.0, 3.0])
def test_ece_agrees_with_netcal(sharpness):
    from netcal.metrics import ECE

    predicted, truth = classes(SHAPE, sharpness)
    ece = estimate(findings(in_batches(predicted, truth), "segmentation"), "ece")
    stated = np.moveaxis(predicted.probabilities, 1, -1).reshape(-1, len(CLASSES))
    assert ece.value == pytest.approx(ECE(bins=15).measure(stated, truth.ravel()))
    assert (ece.interval(0.95)[0] < 0.002) == (sharpness == 1)


def test_removing_uncertain_pixels_agrees_with_sorting_them():
    predicted, truth = classes(SHAPE)
    found, wrong = findings(in_batches(predicted, truth), "segmentation"), (predicted.prediction != truth).ravel()
    surer = wrong[np.argsort(predicted.aleatoric.ravel())[: wrong.size // 2]]
    assert estimate(found, "drop_at_half", "aleatoric").value == pytest.approx(wrong.mean() - surer.mean(), abs=0.002)
    low, high, _ = estimate(found, "drop_at_half", "epistemic").interval(0.99)
    assert low < 0 < high


def test_an_images_class_gets_a_binomial_interval():
    predicted, truth = classes((500, 1, 1))
    other = PixelPrediction(truth, predicted.aleatoric, None, predicted.probabilities)
    sums = pd.concat([sums_of(predicted, truth, 0), errors_after({0: other, 20: predicted}, truth, 0)])
    found, wrong = findings(sums, "classification"), int((predicted.prediction != truth).sum())
    assert estimate(found, "error").interval(0.95)[:2] == pytest.approx(
        stats.binomtest(wrong, 500).proportion_ci(method="wilson")
    )
    assert [estimate(found, "error", group).value for group in ("scaled", "passes:20")] == [0, wrong / 500]


def test_depth_agrees_with_the_definitions():
    rng = np.random.default_rng(0)
    depth = rng.uniform(3, 8, SHAPE)
    scale = rng.uniform(0.02, 0.25, (SHAPE[0], 1, 1)) * np.ones(SHAPE)
    truth = rng.laplace(depth, scale)
    truth[:20, :10] = truth[7] = -1
    kept = truth > 0
    found = findings(in_batches(PixelPrediction(depth, 1.5 * scale**2, 0.5 * scale**2), truth), "depth")
    own, true = depth[kept], truth[kept]
    each_rms = [np.sqrt(np.mean((d - t)[k] ** 2)) for d, t, k in zip(depth, truth, kept, strict=True) if k.any()]
    expected = {
        "rel": np.mean(np.abs(own - true) / true),
        "rms": np.mean(each_rms),
        "rms_pooled": np.sqrt(np.mean((own - true) ** 2)),
        "log10": np.mean(np.abs(np.log10(own) - np.log10(true))),
        "delta1": np.mean(np.maximum(own / true, true / own) < 1.25),
        "nll": -stats.laplace.logpdf(true, own, scale[kept]).mean(),
        "coverage90": np.mean(np.abs(own - true) < stats.laplace.ppf(0.95, 0, scale[kept])),
    }
    assert {name: estimate(found, name).value for name in expected} == pytest.approx(expected)
    assert estimate(found, "calibration_error").value < 0.01
    reference = stats.bootstrap([each_rms], np.mean, method="percentile", rng=rng).confidence_interval
    assert estimate(found, "rms").interval(0.95)[:2] == pytest.approx(reference, rel=0.05)

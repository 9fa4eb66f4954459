"""Each kind of method, added from outside the package. The files are those of the docs."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import uqdet
from tests.inference.predictors import columns, detect, origins
from tests.methods.examples import EXAMPLES
from tests.models.models import CPU, lively_model, noise_image, small_spec
from uqdet.analysis.claims.statements import CLAIMS
from uqdet.analysis.matching.run import methods
from uqdet.core.errors import UqdetError
from uqdet.core.families import family_named, require_consistent
from uqdet.core.files import sha256_of
from uqdet.core.params import Params, read_yaml
from uqdet.core.variants import Variant
from uqdet.fusion.candidates import Candidates, Fused, Groups
from uqdet.fusion.fusions import fusion
from uqdet.inference.params import Inference
from uqdet.inference.retinanet.predictor import RetinaNetPredictor
from uqdet.models.detector import Sample
from uqdet.models.distributed import Distributed
from uqdet.models.dropout import mask_keys
from uqdet.models.file import read_model, write_model
from uqdet.models.params import Learning, Runtime
from uqdet.report.sections.models import meaning
from uqdet.study.stages.code import Source
from uqdet.study.stages.own_files import own_listing
from uqdet.study.stages.validation import validate_params
from uqdet.tables.provenance import Provenance, detector_difference
from uqdet.training.loop import fit
from uqdet.training.params import Train
from uqdet.training.trainer import Trainer

OUTPUTS, TARGET = (torch.randn(50, width, generator=torch.Generator().manual_seed(width)) / 2 for width in (8, 4))
VARIANTS = {
    "plain": {"rate": "dropout.none", "head": "laplace"},
    "student": {"rate": "dropout.none", "head": "student_t"},
    "beta": {"rate": "dropout.none", "head": "gaussian", "loss": "beta_nll"},
    "noisy": {"rate": "dropout.p", "dropout": "subnets", "noise": "uniform"},
    "fused": {"rate": "dropout.none", "of": ["plain"], "fusion": "median"},
}
LOGISTIC = """
import math
import numpy as np
from uqdet.methods import BoxHead, Family, box_family, box_head

SCALE = math.sqrt(3) / math.pi

@box_family("mine")
class Logistic(Family):
    def nll(self, residual, std):
        z = np.abs(residual) / (SCALE * std)
        return z + 2 * np.log1p(np.exp(-z)) + np.log(SCALE * std)

    def quantile(self, chance):
        return SCALE * np.log(chance / (1 - chance))

@box_head("mine")
class Head(BoxHead):
    family = "mine"

    def nll(self, outputs, target):
        z = (outputs[..., :4] - target).abs() / outputs[..., 4:].exp()
        return z + 2 * (-z).exp().log1p() + outputs[..., 4:]

    def variance(self, outputs):
        return (outputs[..., 4:].exp() / SCALE) ** 2
"""


@pytest.fixture
def examples(write):
    for name, code in EXAMPLES.items():
        write(name, code)


def values():
    return read_yaml(Path("params.yaml")) | {"variants": VARIANTS}


def model_with(**methods):
    model = lively_model(**methods)
    model.spec = model.spec.with_methods_recorded()
    return model


def assert_scores_as(family, law):
    """`law` takes a scale."""
    rng, unit = np.random.default_rng(0), 1 / law(1).std()
    residual, std = law(2).rvs(4000, random_state=rng), rng.uniform(1, 4, 4000)
    np.testing.assert_allclose(family.nll(residual, std), -law(unit * std).logpdf(residual))
    assert family.half_width(0.9) == pytest.approx(law(unit).interval(0.9)[1])
    assert stats.kstest(family.sample(rng, (4000,)), law(unit).cdf).pvalue > 0.001
    *_, scale = law(1).dist.fit(residual, floc=0, **{f"f{i}": shape for i, shape in enumerate(law(1).args)})
    assert family.fit_std(residual) == pytest.approx(law(scale).std(), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("t(4)", lambda scale: stats.t(4, scale=scale)),
        ("gennorm(0.7)", lambda scale: stats.gennorm(0.7, scale=scale)),
        ("laplace", lambda scale: stats.laplace(scale=scale)),
    ],
)
def test_a_family_is_scored_as_scipy_does_and_needs_no_study(name, law):
    assert_scores_as(family_named(name), law)
    np.testing.assert_allclose(family_named(name).quantile(np.array([0.1, 0.7])), law(1).ppf([0.1, 0.7]) / law(1).std())


def test_a_head_is_trained_and_recorded_as_what_it_is(examples):
    spec, law = small_spec(head="student_t").with_methods_recorded(), stats.t(4, OUTPUTS[:, :4], OUTPUTS[:, 4:].exp())
    assert float(spec.box_loss(OUTPUTS, TARGET, Learning(), [])) == pytest.approx(-law.logpdf(TARGET).sum())
    np.testing.assert_allclose(spec.box_head.variance(OUTPUTS), law.var(), rtol=1e-5)
    assert (spec.title, spec.box_family) == ("Student-t", "t(4)")
    with_dropout = model_with(head="student_t", dropout="subnets", rate=0.2)
    assert RetinaNetPredictor(with_dropout, Inference(method="moments")).method == "sparse"


def test_the_energy_score_draws_from_the_heads_own_family(examples):
    spec, outputs = small_spec(head="student_t", loss="energy"), torch.zeros(300, 8, requires_grad=True)
    loss = spec.box_loss(outputs, torch.zeros(300, 4), Learning(), [(0, 300)])
    one, other = stats.t(4).rvs((2, 200_000, 4), random_state=0)
    expected = 2 * np.linalg.norm(one, axis=1).mean() - np.linalg.norm(one - other, axis=1).mean()
    assert loss.item() / 300 == pytest.approx(2 * expected, rel=0.02)
    assert (torch.autograd.grad(loss, outputs)[0][:, 4:].mean(dim=0) > 0).all()


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("DF / (DF - 2) * ", "", "trained as one distribution and scored as another"),
        ('f"t({DF})"', '"laplace"', "trained as one distribution and scored as another"),
        ('f"t({DF})"', '"t(2)"', r"family is 't\(2\)'. It must be laplace, gaussian"),
        ('f"t({DF})"', "None", "needs a `family`"),
        ("values = 8", "values = 8.0", "`values` must be a whole number"),
        ("(2 * log_scale).exp()", "log_scale.mul_(2).exp()", "in place"),
        ("    def variance", "    def loss(self, o, t, _): return t\n    def variance", "trained as one distribution"),
        ("def variance", "def varianze", "line 13: TypeError: Can't instantiate abstract class StudentT"),
    ],
)
def test_a_head_that_would_be_scored_wrongly_is_refused(write, old, new, line):
    write("student_t.py", EXAMPLES["student_t.py"].replace(old, new))
    with pytest.raises(UqdetError, match=rf"^methods/student_t\.py.*{line}"):
        small_spec(head="student_t").with_methods_recorded()


def test_a_family_of_the_studys_own_is_scored_only_by_the_file_that_made_it(write, tmp_path):
    write("mine.py", LOGISTIC)
    require_consistent("mine")
    name = small_spec(head="mine").with_methods_recorded().box_family
    assert_scores_as(family_named(name), lambda scale: stats.logistic(scale=scale))
    other_version = "mine@" + "0" * 16
    with pytest.raises(UqdetError, match=r"another version of the box family in methods/mine\.py"):
        family_named(other_version)
    os.chdir(tmp_path.parent)
    with pytest.raises(UqdetError, match=r"mine is not uqdet's own\. Run this in the study that has methods/mine\.py"):
        family_named(other_version)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("math.sqrt(3) / math.pi", "1", "its variance at std 1 is 3.29"),
        ("return SCALE * np.log", "return np.log", "`nll` is not that of"),
        (" + np.log(SCALE * std)", " + np.log(SCALE)", "`std` does not scale it"),
    ],
)
def test_a_family_whose_parts_disagree_is_refused(write, old, new, fault):
    write("mine.py", LOGISTIC.replace(old, new))
    with pytest.raises(UqdetError, match=rf"^methods/mine\.py: .*{fault}"):
        require_consistent("mine")


def test_a_loss_trains_the_head_and_is_not_needed_to_predict(examples, write, tmp_path):
    model, std = model_with(head="gaussian", loss="beta_nll"), (OUTPUTS[:, 4:] / 2).exp()
    expected = (-stats.norm(OUTPUTS[:, :4], std).logpdf(TARGET) * std.sqrt().numpy()).sum()
    assert float(model.spec.box_loss(OUTPUTS, TARGET, Learning(), [])) == pytest.approx(expected)
    write(
        "mean.py",
        EXAMPLES["beta_nll.py"]
        .replace('"beta_nll"', '"mean"')
        .replace("0.25", "0.25 @ boxes.nll[0] @ boxes.nll[:, 0]"),
    )
    with pytest.raises(UqdetError, match=r"methods/mean\.py: a box loss must return a tensor \(boxes,\)"):
        small_spec(head="gaussian", loss="mean").box_loss(OUTPUTS, TARGET, Learning(), [])
    write_model(model, path := tmp_path / "model.safetensors")
    os.chdir(tmp_path.parent)
    assert uqdet.load_model(path).predict([noise_image()]).provenance.title == "Gauss+BetaNLL"


def test_a_noise_has_its_own_distribution_and_sparse_equals_dense(examples):
    model = model_with(dropout="subnets", rate=0.2, noise="uniform")
    masks = model.spec.masks(mask_keys(range(20), CPU))
    factors = masks.at("a", torch.arange(200), 16, torch.float32).flatten()
    assert stats.kstest(factors, stats.uniform(1 - 3**0.5 / 2, 3**0.5).cdf).statistic < 0.01
    assert masks.equivalent_rate == pytest.approx(0.2)
    dense, sparse = (
        detect(RetinaNetPredictor(model, Inference(method=method, passes=3, screen=0.1)), noise_image())[3]
        for method in ("dense", "sparse")
    )
    assert origins(sparse) == origins(dense) != []
    np.testing.assert_allclose(sparse.candidates.epistemic, dense.candidates.epistemic, rtol=1e-2)


@pytest.mark.slow
def test_a_pretrained_detector_learns_and_predicts_with_a_studys_head_and_noise(examples, write, tmp_path):
    from tests.pretrained.published import photo
    from tests.pretrained.test_learning import base_of, sample_of, variant_of

    write("ones.py", "from uqdet.methods import noise\nnoise('ones')(lambda draws, rate: 1 + 0 * draws)")
    base = base_of(tmp_path / "detr")
    model = variant_of(base, head="student_t", dropout="decoder", rate=0.5, noise="ones")
    samples = [sample_of(model, photo(), [[10, 10, 90, 70]], [0])]
    with_noise, without = (model.loss(samples, Learning(), dropout).summed.item() for dropout in (True, False))
    assert with_noise == pytest.approx(without, rel=1e-3)
    write_model(model, path := tmp_path / "model.safetensors")
    found = uqdet.load_model(path).predict([photo()], passes=3)
    assert found.provenance.box_family == "t(4)" and found.rows["score_var"].max() < 1e-9


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("uniform", "return 1 + ", "return 0.9 + ", r"with mean 0\.9"),
        ("uniform", "(draws - 0.5)", "(__import__('numpy').random.permutation(draws) - 0.5)", "numbers of its own"),
        ("uniform", "(draws, rate)", "(draws)", r"a function that takes \(draws, rate\)"),
        ("beta_nll", "(boxes)", "(outputs, target)", r"a function that takes \(boxes\)"),
        ("student_t", "nll(self, ", "nll(", r"StudentT\.nll must be a method that takes \(self, outputs, target\)"),
        ("median", "scores, variances)", "scores)", r"takes \(self, boxes, scores, variances\)"),
        ("median", "def fuse", "def fuse_boxes", "abstract method '?fuse"),
    ],
)
def test_a_method_that_cannot_work_is_refused_before_any_training(examples, write, name, old, new, said):
    write(f"{name}.py", EXAMPLES[f"{name}.py"].replace(old, new))
    with pytest.raises(UqdetError, match=rf"^variants\.\w+: methods/{name}\.py.*{said}"):
        validate_params(Params(values()))


def test_a_methods_name_is_not_its_files(examples):
    with pytest.raises(UqdetError, match=r"^variants\.a\.head: 'student_t\.py' is no name .* without \.py"):
        validate_params(Params(values() | {"variants": {"a": {"rate": "dropout.none", "head": "student_t.py"}}}))


def test_a_loss_that_would_train_nothing_is_refused(write):
    write("beta_nll.py", EXAMPLES["beta_nll.py"].replace("boxes.nll", "boxes.nll.detach()"))
    spec = small_spec(head="gaussian", loss="beta_nll").with_methods_recorded()
    with pytest.raises(UqdetError, match=r"no gradient passes .* Check methods/beta_nll\.py"):
        spec.box_loss(OUTPUTS.clone().requires_grad_(), TARGET, Learning(), [])
    point = Variant(rate="dropout.none", loss="beta_nll")
    assert point.obstacle("pretrained") and not point.obstacle("retinanet")
    assert not Variant(**VARIANTS["beta"]).obstacle("pretrained")


def test_a_loss_that_is_not_finite_names_its_file(write, tmp_path):
    write("beta_nll.py", EXAMPLES["beta_nll.py"].replace("boxes.nll", "(-boxes.variance).log()"))
    model = model_with(head="gaussian", loss="beta_nll")
    sample = Sample("a", model.resize(noise_image()), torch.tensor([[8.0, 8, 40, 40]]), torch.tensor([0]), 0)
    frames = type("Frames", (list,), {"load": lambda *_: sample})([sample])
    trainer = Trainer(model, Train(steps=1, best_anchor=True), Distributed(CPU))
    with pytest.raises(UqdetError, match=r"not finite at step 1.* Check methods/beta_nll\.py, lower"):
        fit(trainer, frames, frames, 0, tmp_path / "checkpoint", Runtime(workers=0))


def test_no_claim_about_dropout_is_judged_on_another_noise():
    dropout = Provenance(name="a", title="a", classes=(), dropout="subnets", rate=0.2, head="smooth_l1")
    ours, theirs = (
        {claim.name for claim in CLAIMS if claim.applies and claim.applies(model)}
        for model in (dropout, dropout.model_copy(update={"noise": "uniform"}))
    )
    assert {"1", "5a", "8", "9b"} <= ours - theirs


def test_a_fusion_gives_the_box_and_the_total_variance(examples):
    boxes = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [5, 0, 12, 13], [50, 50, 60, 60]], np.float32)
    stated = np.array([[1], [2], [6], [3]], np.float32).repeat(4, axis=1)
    found = Candidates(np.arange(4), boxes, np.array([[0.9], [0.5], [0.7], [0.6]]), aleatoric=stated)
    centres, clusters = (
        Fused(found.take(np.array([0, 3])), np.zeros(2, int)),
        Groups(np.array([0, 0, 0, 1]), np.arange(4)),
    )
    fused = fusion["median"].value(centres, found, clusters, 0.7).candidates
    assert fused.boxes.tolist() == [[1, 0, 11, 10], [50, 50, 60, 60]]
    np.testing.assert_allclose(fused.aleatoric + fused.epistemic, [[2 + 14 / 3, 2, 2 + 2 / 3, 4], [3] * 4], rtol=1e-6)


def test_a_fusion_runs_in_a_predictor_and_a_wrong_result_names_its_file(examples, write):
    chosen = RetinaNetPredictor(model_with(head="laplace"), Inference(fusion="median", box_prior=0.1))
    assert (chosen.provenance().title, chosen.box_prior) == ("Laplace+Median", 0)
    full, empty = (detect(chosen.with_settings(min_score=least), noise_image())[1] for least in (0.05, 0.999))
    assert len(full.label) and not len(empty.label) and columns(full).keys() == columns(empty).keys()
    write("bad.py", EXAMPLES["median.py"].replace('"median"', '"bad"').replace("+ boxes.var(axis=0)", "* np.nan"))
    with pytest.raises(UqdetError, match=r"^methods/bad\.py: `fuse` must return a box"):
        detect(chosen.with_settings(fusion="bad"), noise_image())


@pytest.mark.parametrize(
    ("key", "name"), [("head", "student_t"), ("loss", "beta_nll"), ("noise", "uniform"), ("fusion", "median")]
)
def test_a_variant_that_differs_only_in_a_method_is_no_replicate_and_another_detector(examples, key, name):
    def made(label, fusion="nms", **changes):
        model = model_with(**{"head": "laplace", "dropout": "subnets", "rate": 0.2, "group": "all"} | changes)
        write_model(model, Path("model.safetensors"))
        chosen = RetinaNetPredictor(model, Inference(fusion=fusion), model_hash=sha256_of(Path("model.safetensors")))
        return chosen.provenance().model_copy(update={"name": label})

    ours, theirs = made("ours"), made("theirs", **{key: name})
    assert methods([ours, made("again")]) == {"all": ["ours", "again"]}
    assert methods([ours, theirs]) == {"ours": ["ours"], "theirs": ["theirs"]}
    assert detector_difference(ours, theirs) == "model"
    assert theirs.title != ours.title and f"methods/{name}.py" in meaning(theirs)
    assert theirs.goes_past_the_thesis and not ours.goes_past_the_thesis


def test_each_stage_lists_the_files_of_the_methods_that_it_runs_and_no_other(examples):
    addresses = [f"{stage}@{name}" for stage in ("train", "infer") for name in VARIANTS] + ["derive"]
    listed = {address: own_listing(address, values(), Source().listing_of).split()[1::2] for address in addresses}
    assert {address: files for address, files in listed.items() if files} == {
        **{f"{stage}@student": ["methods/student_t.py"] for stage in ("train", "infer")},
        **{f"{stage}@noisy": ["methods/uniform.py"] for stage in ("train", "infer")},
        "train@beta": ["methods/beta_nll.py"],
        "derive": ["methods/median.py"],
    }


@pytest.mark.parametrize("name", ["student_t", "beta_nll", "uniform", "median"])
def test_validation_names_a_missing_file_and_passes_over_one_that_nothing_uses(examples, write, name):
    write("unused.py", "def (")
    validate_params(Params(values()))
    Path(f"methods/{name}.py").unlink()
    with pytest.raises(UqdetError, match=rf"^variants\.\w+: there is no [\w ]+ {name}\. Write methods/{name}\.py, or"):
        validate_params(Params(values()))


def test_validating_every_kind_loads_no_torch(examples):
    code = f"""
import sys
from pathlib import Path
from uqdet.core.params import Params, read_yaml
from uqdet.study.stages.validation import validate_params
validate_params(Params(read_yaml(Path("params.yaml")) | {{"variants": {VARIANTS}}}))
print("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_a_model_runs_only_with_the_head_that_it_was_trained_with(examples, tmp_path):
    model, path = model_with(head="student_t"), tmp_path / "model.safetensors"
    added = model.spec.added["head"].model_copy(update={"digest": "0" * 16})
    model.spec = model.spec.model_copy(update={"added": {"head": added}})
    write_model(model, path)
    with pytest.raises(UqdetError, match=r"model\.safetensors: .*another version of the box head in methods/student_t"):
        read_model(path)
    os.chdir(tmp_path.parent)  # the file lies beside a study's methods/, but the user does not stand there
    with pytest.raises(UqdetError, match=r"model\.safetensors: the box head student_t is not uqdet's own\. Run this"):
        read_model(path)

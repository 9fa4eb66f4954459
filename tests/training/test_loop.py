import resource

import pytest
import torch

from tests.models.models import CPU
from tests.training.frames import Squares, spec, squares
from uqdet.core.errors import UqdetError
from uqdet.models import devices
from uqdet.models.distributed import Distributed
from uqdet.models.params import Runtime
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.training.loop import fit, snapshot, write_checkpoint
from uqdet.training.optimizer import Plateau
from uqdet.training.params import Train
from uqdet.training.trainer import Trainer

SPEC = spec(dropout="subnets", rate=0.2, head="laplace")


def train(checkpoint, reader=None, workers=0, **settings):
    settings = Train(**{"steps": 12, "check_every": 4, "learning_rate": 3e-3} | settings)
    trainer = Trainer(RetinaNet(SPEC), settings, Distributed(CPU))
    runtime = Runtime(workers=workers, checkpoint_seconds=0)
    return trainer, fit(trainer, squares(SPEC, reader=reader), squares(SPEC, 3), 0, checkpoint, runtime)


class Interrupted(Squares):
    def __init__(self, reads):
        self.left = reads

    def read(self, source, file):
        self.left -= 1
        if self.left < 0:
            raise KeyboardInterrupt
        return super().read(source, file)


@pytest.mark.slow
@pytest.mark.parametrize("batch_norm", ["frozen", "trained"])
def test_a_resumed_run_ends_with_the_bytes_of_an_unbroken_one(tmp_path, monkeypatch, batch_norm):
    whole, whole_progress = train(tmp_path / "whole", workers=2, batch_norm=batch_norm)
    monkeypatch.setattr("uqdet.training.samples._KEPT_BYTES", 0)  # now every sample is read, and so can interrupt
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "broken", Interrupted(reads=14), batch_norm=batch_norm)
    resumed, progress = train(tmp_path / "broken", Interrupted(reads=10), batch_norm=batch_norm)
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)
    assert progress.train_losses == whole_progress.train_losses


def test_the_best_check_is_kept_and_a_plateau_stops_the_run(tmp_path, monkeypatch):
    losses, weights = iter([3.0, 1.0, 2.0, 2.0, 2.0]), []

    def scripted(self, samples):
        weights.append(self.model.box_subnet.output.bias.detach().clone())
        return next(losses)

    monkeypatch.setattr(Trainer, "validation_loss", scripted)
    trainer, progress = train(tmp_path / "checkpoint", check_every=1)
    assert (progress.step, progress.best_step) == (5, 2)
    assert trainer.optimizer.param_groups[1]["lr"] == 3e-3 / 2
    assert torch.equal(trainer.model.box_subnet.output.bias, weights[1])


def test_a_gain_resets_the_patience():
    plateau = Plateau()
    assert [plateau.record(loss) for loss in (2, 3, 1, 3)] == [True, False, True, False]
    assert (plateau.factor, plateau.exhausted) == (1, False)


def test_frozen_parts_do_not_move(tmp_path):
    before = RetinaNet(SPEC).state_dict()
    after = train(tmp_path / "checkpoint", frozen_stages=2)[0].model.state_dict()
    moved = {name for name in before if not torch.equal(before[name], after[name])}
    assert "backbone.layer2.0.conv1.weight" in moved
    assert not [name for name in moved if name.startswith(("backbone.conv1", "backbone.layer1")) or ".bn" in name]


def test_a_non_finite_loss_names_the_step_and_frames_and_keeps_the_checkpoint(tmp_path):
    with pytest.raises(UqdetError, match=r"not finite at step 2, on \d, \d"):
        train(tmp_path / "checkpoint", learning_rate=1e8)
    saved = torch.load(tmp_path / "checkpoint", weights_only=True)
    assert saved["progress"]["step"] == 1
    assert all(value.isfinite().all() for value in saved["model"].values())


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_mixed_precision_gives_nearly_the_float32_loss(monkeypatch, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    monkeypatch.setattr(devices, "uses_half", lambda device, precision: precision == "mixed")
    samples = [squares(SPEC).load(index) for index in range(2)]
    distributed = Distributed(devices.pick_device(device))
    full, mixed = (
        Trainer(RetinaNet(SPEC), Train(precision=name), distributed).step(samples, 1e-4)
        for name in ("float32", "mixed")
    )
    assert mixed.finite
    assert mixed.loss != full.loss
    assert mixed.loss == pytest.approx(full.loss, rel=0.01)


@pytest.mark.parametrize(("width", "rounded"), [(64, False), (66, True), (256, True)])
def test_bfloat16_gives_nearly_the_float32_gradient(width, rounded):
    sized = SPEC.model.model_copy(update={"shorter_side": width // 2, "longer_side": width})
    wide = SPEC.model_copy(update={"model": sized})
    samples = [squares(wide).load(index) for index in range(2)]
    full, half = (Trainer(RetinaNet(wide), Train(precision=name), Distributed(CPU)) for name in ("float32", "bfloat16"))
    assert (full.step(samples, 1e-4).loss != half.step(samples, 1e-4).loss) == rounded
    exact, nearly = (torch.cat([value.grad.flatten() for value in each.trained]) for each in (full, half))
    assert (exact - nearly).norm() < 0.1 * exact.norm()


@pytest.mark.parametrize("share", [0.01, 0.5, 0.999])
def test_a_disk_that_fills_during_a_checkpoint_keeps_the_last_one(tmp_path, share):
    path = tmp_path / "checkpoint"
    trainer, progress = train(path, steps=1)
    before = path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(before)), limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_checkpoint(path, snapshot(trainer, progress))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"checkpoint": before}


@pytest.mark.parametrize("fault", ["overflow", "nan"])
def test_under_mixed_precision_an_overflow_is_tried_again_and_a_nan_gradient_stops_the_run(tmp_path, fault):
    trainer = Trainer(RetinaNet(SPEC), Train(steps=1), Distributed(CPU))
    trainer.scaler = torch.GradScaler("cpu")
    weight = trainer.model.box_subnet.output.bias
    before = weight.detach().clone()
    weight.register_hook(
        lambda grad: grad * torch.nan if fault == "nan" or trainer.scaler.get_scale() > 2**13 else grad
    )
    if fault == "nan":
        with pytest.raises(UqdetError, match="its gradient is not finite at step 1"):
            fit(trainer, squares(SPEC), squares(SPEC, 1), 0, tmp_path / "checkpoint", Runtime(workers=0))
    else:
        assert trainer.step([squares(SPEC).load(0)], 1e-3).finite and trainer.scaler.get_scale() == 2**13
    assert weight.isfinite().all() and weight.equal(before) == (fault == "nan")

import os
import sys
from pathlib import Path

import pytest
import torch

from tests.forked import run_forked
from tests.models.models import CPU
from tests.training.frames import spec, squares
from uqdet.models.distributed import Distributed, joined
from uqdet.models.retinanet.detector import RetinaNet
from uqdet.training.params import Train
from uqdet.training.trainer import Trainer


def gradients(distributed):
    """The frames have unequal numbers of positive anchors, so a mean of the processes' losses would differ."""
    model_spec = spec(dropout="subnets", rate=0.2, head="laplace", logit_noise=True)
    trainer = Trainer(RetinaNet(model_spec), Train(batch=4), distributed)
    trainer.step([squares(model_spec).load(index, seed=index) for index in distributed.share([0, 1, 2, 7])], 1e-3)
    return [value.grad for value in trainer.trained]


@pytest.mark.slow
def test_two_processes_get_the_gradients_of_one(tmp_path, loopback_only):
    """They get what torchrun would set. test_same_bytes.py runs torchrun itself."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(loopback_only), "WORLD_SIZE": "2"}
    shared["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    run_forked(["python", __file__, tmp_path / "gradients"], env=os.environ | shared)
    torch.testing.assert_close(torch.load(tmp_path / "gradients"), gradients(Distributed(CPU)), atol=1e-5, rtol=1e-4)


def one_of_two(rank):
    os.environ["RANK"] = os.environ["LOCAL_RANK"] = str(rank)
    with joined(CPU) as distributed:
        assert distributed.size == 2
        result = gradients(distributed)
        if distributed.writes:
            torch.save(result, sys.argv[1])


if __name__ == "__main__":
    torch.multiprocessing.start_processes(one_of_two, nprocs=2, start_method="fork")

"""Dropout that is inserted into a model."""

import copy

import pytest
import torch
from torch import nn

import uqdet
from tests.models.models import CPU
from uqdet.inference.wrapped.dropout import InsertedDropout
from uqdet.models.dropout import Masks, mask_keys


def identity():
    return nn.Sequential(nn.Identity(), nn.Identity())


@pytest.mark.parametrize("shape", [(2, 7, 40, 30), (3000, 5), (2, 900, 6)])
def test_it_drops_its_share_under_eval_and_in_a_copy(shape):
    torch.manual_seed(0)
    model = copy.deepcopy(uqdet.enable_dropout(identity(), 0.2, after="0")).eval()
    first, second = model(torch.ones(shape)), model(torch.ones(shape))
    assert first.unique().tolist() == [0, 1.25]
    assert (first == 0).float().mean() == pytest.approx(0.2, abs=0.015)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.04, abs=0.008)


def test_whole_channels_of_each_level_and_nothing_outside_a_pass():
    model, levels = identity(), {"fine": torch.ones(1, 64, 4, 4), "coarse": torch.ones(1, 64, 2, 2)}
    with InsertedDropout(model, ["1"]).one_pass(Masks(mask_keys([0], CPU), 0.5, whole_channels=True)):
        fine, coarse = model(levels).values()
    assert (fine == fine[..., :1, :1]).all() and fine.unique().tolist() == [0, 2]
    assert not torch.equal(fine[..., 0, 0], coarse[..., 0, 0])
    assert model(levels)["fine"].eq(1).all()


def test_a_misspelled_layer_gets_its_name():
    with pytest.raises(uqdet.UqdetError, match=r"no layer nek\..*: neck"):
        uqdet.enable_dropout(nn.ModuleDict({"stem": nn.Identity(), "neck": nn.Identity()}), 0.1, after="nek")

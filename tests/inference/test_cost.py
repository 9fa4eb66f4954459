import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from tests.inference.predictors import predictor
from tests.models.models import noise_image
from uqdet.inference.cost import MultiplyAdds, multiply_adds_per_frame
from uqdet.models.cache import FrozenCache, bypassing_caches


@pytest.mark.parametrize("dropout", ["none", "subnets", "backbone"])
def test_the_count_is_torchs_own(dropout):
    chosen = predictor(dropout, method="sparse", screen=1)
    frames = [chosen.frame("", noise_image(seed)) for seed in range(2)]
    with FlopCounterMode(display=False) as theirs:
        for frame in frames:
            chosen.run(frame)
    assert multiply_adds_per_frame(chosen, frames) == theirs.get_total_flops() / 2 / len(frames) > 0


def test_attention_and_products_are_counted():
    query, key = torch.ones(2, 4, 5, 8), torch.ones(2, 4, 7, 8)
    for counter in (ours := MultiplyAdds(), theirs := FlopCounterMode(display=False)):
        with counter, sdpa_kernel(SDPBackend.MATH):
            torch.nn.functional.scaled_dot_product_attention(query, key, key)
            torch.bmm(query[0] @ key[0].mT, key[0])
    assert 2 * ours.count == theirs.get_total_flops()


def test_what_a_cache_would_spare_is_computed(tmp_path):
    def get(value):
        return FrozenCache(tmp_path, 1e9).get("layers", "image", lambda: {"value": value}, torch.device("cpu"))["value"]

    assert (get(1), get(2)) == (1, 1)
    with bypassing_caches():
        assert get(3) == 3

import pytest
import torch

from uqdet.training.optimizer import Adam


@pytest.mark.parametrize("theirs", [torch.optim.Adam, torch.optim.AdamW])
def test_it_takes_the_steps_of_torchs_optimizers(theirs):
    torch.manual_seed(0)
    start = torch.randn(3, 5)
    own, other = ([row.clone().requires_grad_() for row in start] for _ in range(2))
    optimizers = (
        Adam(own[:1], own[1:], weight_decay=0.1, decoupled=theirs is torch.optim.AdamW),
        theirs([{"params": other[:1]}, {"params": other[1:]}], weight_decay=0.1, fused=True),
    )
    for step in range(5):
        for optimizer, weights in zip(optimizers, (own, other), strict=True):
            optimizer.param_groups[0]["lr"], optimizer.param_groups[1]["lr"] = 0.01, 0.1 / (step + 1)
            optimizer.zero_grad()
            # The last weight has a gradient only in some steps.
            sum(weight.sin().sum() for weight in weights[: 2 + step % 2]).backward()
            optimizer.step()
    torch.testing.assert_close(own, other, rtol=0, atol=0)
    assert not (torch.stack(own) == start).any()

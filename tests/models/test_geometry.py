import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.models.models import CPU, SMALL, lively_model, noise_image
from uqdet.models.inputs import resize
from uqdet.models.params import RetinaNetParams
from uqdet.models.retinanet.anchors import decode, encode, make_anchors

boxes = st.tuples(st.floats(-100, 2000), st.floats(-100, 2000), st.floats(1, 900), st.floats(1, 900)).map(
    lambda box: torch.tensor([box[0], box[1], box[0] + box[2], box[1] + box[3]], dtype=torch.float64)
)


@given(boxes, boxes)
def test_coding_round_trips(box, anchor):
    torch.testing.assert_close(decode(encode(box, anchor), anchor), box)


def test_an_offset_is_a_fifth_of_the_anchors_side():
    offsets = encode(torch.tensor([2.0, -4, 10, 28]), torch.tensor([0.0, 0, 10, 20]))
    assert offsets.tolist() == pytest.approx([1, -1, 0, 2])


def test_the_thesis_anchors_run_from_32_to_512_and_go_row_by_row():
    anchors = make_anchors(RetinaNetParams(), 720, 1280, CPU)
    assert anchors.shape == (90 * 160 + 45 * 80 + 23 * 40 + 12 * 20 + 6 * 10, 9, 4)
    assert anchors[1, 3].tolist() == [12 - 16, 4 - 16, 12 + 16, 4 + 16]
    assert (anchors[-1, 3, 2:] - anchors[-1, 3, :2]).tolist() == [512, 512]


@pytest.mark.parametrize("size", [(1, 1), (33, 95), (75, 129)])
def test_every_output_has_its_anchor_at_odd_sizes(size):
    assert lively_model()(torch.zeros(1, 3, *size)).boxes[0].shape == make_anchors(SMALL, *size, CPU).shape


@pytest.mark.parametrize(("size", "resized"), [((720, 1280), (750, 1333)), ((400, 400), (800, 800))])
def test_the_shorter_side_gives_way_to_the_longer_ones_limit(size, resized):
    assert resize(noise_image(0, *size), 800, 1333).shape[:2] == resized

import pandas as pd
import pytest

from tests.analysis.simulate import QUICK, simulate
from uqdet.analysis.params import Names
from uqdet.report.results import Results
from uqdet.report.sections.cautions import cautions
from uqdet.report.survey import Survey


@pytest.mark.parametrize(("share", "said"), [(0.99, True), (0.01, False)])
def test_the_limit_on_detections_is_named_where_many_frames_reach_it(share, said):
    table = pd.DataFrame({"metric": ["share_at_limit", "lowest_score_at_limit"], "value": [share, 0.134]})
    table = table.assign(variant="nodrop", split="test", group="", low=float("nan"), high=float("nan"))
    models = [Survey({"test": simulate(2)[1].provenance}, [], {})]
    text = " ".join(cautions(Results({"accuracy": table}, {}, None, models, Names(), QUICK)))
    assert ("reach the limit on detections" in text) == said
    assert ("99% of a split's frames" in text and "0.13" in text) == said


@pytest.mark.parametrize(
    ("fall", "ap", "first"),
    [(0.04, 0.5, "Under-trained: nodrop."), (0.04, 0.01, "Learned nothing: nodrop."), (0.001, 0.5, "")],
)
def test_a_fault_of_training_leads_the_page(fall, ap, first):
    table = pd.DataFrame({"split": ["train", "test"], "metric": ["final_fall", "weighted_ap"], "value": [fall, ap]})
    table = table.assign(variant="nodrop", group="", low=float("nan"), high=float("nan"))
    models = [Survey({"test": simulate(2)[1].provenance}, [], {})]
    results = Results({"training": table[:1], "accuracy": table[1:]}, {}, None, models, Names(), QUICK)
    assert "".join(cautions(results)[:1]).partition(" The ")[0] == first

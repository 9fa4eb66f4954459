from types import SimpleNamespace

from uqdet.core.files import write_text
from uqdet.study.stages import fitting
from uqdet.tables.labels import Labels


def test_a_base_is_shared_until_a_label_of_its_early_stopping_changes(tmp_path, monkeypatch):
    """`known_val` may hold frames of `test`, on which the stage `base` does not depend."""
    trained_with = []

    def fit_base(context, params, train, val, out, seed):
        trained_with.append(val.boxes["x2"].item())
        write_text(out, "weights")

    monkeypatch.setattr(fitting, "fit_base", fit_base)
    monkeypatch.setattr(fitting, "scratch_folder", lambda params, stage: tmp_path / "base-unchanged")
    context = SimpleNamespace(distributed=SimpleNamespace(gather=lambda value: [value]))
    train = Labels.from_arrays([[0, 0, 10, 10]], ["car"], "a")
    for right in (10, 10, 20):
        fitting.further_base(context, None, train, Labels.from_arrays([[0, 0, right, 10]], ["car"], "b"))
    assert trained_with == [10, 20]

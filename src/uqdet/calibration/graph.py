"""A calibration as an ONNX graph of one frame, traced from `FittedCalibration.calibrate`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper

from uqdet.calibration.features import DetectionArrays, Features
from uqdet.calibration.fitted import FittedCalibration
from uqdet.calibration.neighbours import Neighbours, Table, Totals, of_frame, of_pairs, packed
from uqdet.calibration.tracing import OPSET, Graph, Symbol
from uqdet.core.installation import __version__
from uqdet.tables.conventions import HIGHEST_FUSED

_IR_VERSION = 8
"""The oldest file format that has OPSET, so that older runtimes open the file."""


class _TracedArrays(DetectionArrays):
    """One frame as symbols. `frame` numbers its detections, and the label -1 marks one that gets no values."""

    def per_class(self, values: Sequence[float]) -> Any:
        label: Any = self.label
        return label.graph.add("Gather", [np.array(values), label.cast(TensorProto.INT64)], 1)

    def feature_batches(self) -> list[Features]:
        assert self.features is not None
        return [self.features]

    def with_features(
        self,
        rows: np.ndarray | None = None,
        counted: Any = True,
        of_sides: bool = True,
        neighbours: Neighbours = "stronger",
    ) -> DetectionArrays:
        """Compute the features from every pair of boxes. `neighbours.totals` skips those that do not overlap."""
        written = np.concatenate([self.boxes.T, self.score[None], self.label[None]])
        is_copy = np.logical_and.reduce(written[..., None] == written[:, None])
        original = -np.maximum.reduce(np.where(is_copy, -self.frame[None], -np.inf), -1)
        counted = counted & (original == self.frame) & (self.label >= 0)
        table = packed(self.boxes.T, self.score[None], self.label[None], original[None], counted[None])
        own, other = Table.of(table[..., None]), Table.of(table[:, None])
        (in_frame, reads), (overlaps, summed) = (
            of_frame(own, other, neighbours, of_sides),
            of_pairs(own, other, of_sides),
        )
        near = Totals(in_frame, np.maximum.reduce(overlaps * reads, -1), np.add.reduce(summed * reads, -1))
        std = None if self.std is None else self.std.T
        return replace(self, features=Features.of(Table.of(table), near, std, of_sides))


def as_onnx(fitted: FittedCalibration, class_of_id: Mapping[int, str]) -> ModelProto:
    """Build the graph. It takes the arguments of a `Calibrator`'s call, and gives `apply`'s columns and `decided`."""
    graph = Graph()
    inputs: dict[str, list[Any]] = {"boxes": ["n", 4], "scores": ["n"], "classes": ["n"]}
    if fitted.needs_std:
        inputs["box_std"] = ["n", 4]
    given: dict[str, Any] = {}
    for name, shape in inputs.items():
        # Runtimes fail on empty arrays, so a further detection is added, whose score of -1 leaves it unread.
        symbol: Any = Symbol(graph, name, len(shape)).cast(TensorProto.DOUBLE)
        given[name] = np.concatenate([symbol, np.full([1, *shape[1:]], -1.0)])
    boxes, score, classes = given["boxes"], given["scores"], list(dict.fromkeys(class_of_id.values()))
    has_id = np.array(list(class_of_id), float)[:, None] == given["classes"][None]
    label = np.dot(np.array([[1.0 + classes.index(name) for name in class_of_id.values()]]), has_id)[0] - 1
    extent = boxes[:, 2:] - boxes[:, :2]
    usable = np.logical_and.reduce((extent >= 0) & (extent < np.inf), -1) & (label >= 0)
    usable = usable & (score >= 0) & (score <= HIGHEST_FUSED)
    # 1 to n, along the axis 0.
    numbers: Any = graph.add("CumSum", [usable * 0 + 1, graph.add("Squeeze", [[0]], 0)], 1)
    found = _TracedArrays(
        np.where(usable[:, None], boxes, 0.0),
        np.where(usable, np.minimum(score, 1), 0.0),
        numbers,
        np.where(usable, label, -1.0),
        classes,
        np.maximum(given["box_std"], fitted.min_std) if fitted.needs_std else None,
    )
    out = fitted.calibrate(found)
    results: dict[str, Any] = {name: np.where(usable, values, np.nan)[:-1] for name, values in out.columns().items()}
    truths = ("accepted", "decided") if fitted.thresholds else ()
    results |= {name: (getattr(out, name) & usable)[:-1].cast(TensorProto.BOOL) for name in truths}
    graph.nodes += [helper.make_node("Identity", [symbol.name], [name]) for name, symbol in results.items()]
    kinds = {"classes": TensorProto.INT64} | dict.fromkeys(truths, TensorProto.BOOL)

    def described(name: str, shape: Any) -> Any:
        return helper.make_tensor_value_info(name, kinds.get(name, TensorProto.DOUBLE), shape)

    ends = [described(*each) for each in inputs.items()], [described(name, ["n"]) for name in results]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "calibration", *ends, graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="uqdet",
        producer_version=__version__,
    )
    helper.set_model_props(model, {"classes": json.dumps(class_of_id)})
    return model

"""Run NumPy code on symbols in place of arrays, and get the ONNX graph of what it did.

It knows only the operations that a calibration uses. Every value is float64, and a truth value is 1 or 0.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import NodeProto, TensorProto, helper, numpy_helper

OPSET = 18
_ARITHMETIC = {"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "negative": "Neg"}
_ARITHMETIC |= {"minimum": "Min", "maximum": "Max", "absolute": "Abs", "rint": "Round"}
_ARITHMETIC |= {"log": "Log", "exp": "Exp", "sqrt": "Sqrt", "bitwise_and": "Mul"}
_TESTS = {"greater": "Greater", "greater_equal": "GreaterOrEqual", "equal": "Equal"}
_TESTS |= {"less": "Less", "less_equal": "LessOrEqual", "isnan": "IsNaN"}
_REDUCTIONS = {"add": "ReduceSum", "maximum": "ReduceMax", "logical_or": "ReduceMax", "logical_and": "ReduceMin"}
_DERIVED: dict[str, Callable[..., Any]] = {
    "invert": lambda truth: 1 - truth,
    "not_equal": lambda first, second: 1 - (first == second),
    "log1p": lambda value: np.log(1 + value),
    "logaddexp": lambda first, second: np.maximum(first, second) + np.log1p(np.exp(-np.abs(first - second))),
}


class Graph:
    """The ONNX nodes and constants recorded so far."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, inputs: Sequence[Any], ndim: int, **attributes: Any) -> "Symbol":
        """Add a node, and return its output.

        Inputs that are not symbols become constants: int64 from a list, and float64 from anything else.
        """
        names = [each.name if isinstance(each, Symbol) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [name := f"value_{len(self.nodes)}"], **attributes))
        return Symbol(self, name, ndim)

    def _constant(self, value: Any) -> str:
        array, name = (
            np.asarray(value, np.int64 if isinstance(value, list) else float),
            f"constant_{len(self.constants)}",
        )
        self.constants.append(numpy_helper.from_array(array, name))
        return name


class Symbol(NDArrayOperatorsMixin):
    """An array of the graph, with `ndim` axes."""

    def __init__(self, graph: Graph, name: str, ndim: int) -> None:
        self.graph, self.name, self.ndim = graph, name, ndim

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name, ndim = ufunc.__name__, max(getattr(each, "ndim", 0) for each in inputs)
        if method == "reduce":
            keeps = int(options.get("keepdims", False))
            return self.graph.add(_REDUCTIONS[name], [self, [options.get("axis", 0)]], ndim - 1 + keeps, keepdims=keeps)
        if name in _DERIVED:
            return _DERIVED[name](*inputs)
        if name in _TESTS:
            return self.graph.add(_TESTS[name], inputs, ndim).cast(TensorProto.DOUBLE)
        return self.graph.add(_ARITHMETIC[name], inputs, ndim)

    def __array_function__(self, function: Any, types: Any, given: Sequence[Any], options: Any) -> Any:
        if function is np.concatenate:
            return self.graph.add("Concat", given[0], self.ndim, axis=given[1] if len(given) > 1 else 0)
        if function is np.where:
            ndim = max(getattr(each, "ndim", 0) for each in given)
            return self.graph.add("Where", [given[0].cast(TensorProto.BOOL), *given[1:]], ndim)
        if function is np.dot:
            return self.graph.add("MatMul", given, 2)
        if function is np.interp:  # the first value, and of each later segment the part that lies below
            knots, values = (np.append(each, each[-1] + step) for each, step in zip(given[1:], (1, 0), strict=True))
            passed = np.minimum(np.maximum((given[0][None] - knots[:-1, None]) / np.diff(knots)[:, None], 0), 1)
            return values[0] + np.dot(np.diff(values)[None], passed)[0]
        return NotImplemented

    def __getitem__(self, index: Any) -> Any:
        """Index by integers, slices, None and `...`. A mask keeps every element, for `__setitem__` to choose among."""
        if isinstance(index, Symbol):
            return self
        parts = list(index) if isinstance(index, tuple) else [index]
        result, axis, add = self, 0, self.graph.add
        for part in parts:
            if part is Ellipsis:
                axis += self.ndim - sum(each is not None for each in parts) + 1
            elif isinstance(part, int):
                result = add("Gather", [result, [part]], result.ndim, axis=axis)
                result = add("Squeeze", [result, [axis]], result.ndim - 1)
            else:
                if part is None:
                    result = add("Unsqueeze", [result, [axis]], result.ndim + 1)
                elif part != slice(None):
                    stop = np.iinfo(np.int64).max if part.stop is None else part.stop
                    result = add("Slice", [result, [part.start or 0], [stop], [axis]], result.ndim)
                axis += 1
        return result

    def __setitem__(self, mask: "Symbol", values: "Symbol") -> None:
        self.name = self.__array_function__(np.where, (), (mask, values, self), {}).name

    @property
    def T(self) -> "Symbol":
        return self.graph.add("Transpose", [self], self.ndim)

    def reshape(self, *shape: int) -> "Symbol":
        return self.graph.add("Reshape", [self, list(shape)], len(shape))

    def astype(self, kind: type[float]) -> "Symbol":
        return self

    def cast(self, kind: int) -> "Symbol":
        """Convert to one of ONNX's types, for an operator or an output that needs it."""
        return self.graph.add("Cast", [self], self.ndim, to=kind)

"""Refusing an ONNX graph whose work could depend on the values that it is given.

If every tensor's size follows from the input's size, and nothing loops, then one run shows the cost of all runs.
"""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from models.runtime import ModelError

# The sizes of their outputs follow from the sizes of their inputs.
_PLAIN = """
    Abs Add And ArgMax ArgMin ArrayFeatureExtractor Atan BatchNormalization Binarizer Cast Ceil Clip Concat Constant
    Conv Cos CumSum Div Elu Equal Erf Exp Flatten Floor GRU Gather GatherElements Gemm Greater GreaterOrEqual Hardmax
    Identity Imputer IsInf IsNaN LSTM LayerNormalization LeakyRelu Less LessOrEqual LinearRegressor Log LogSoftmax
    MatMul Max Mean Min Mul Neg Normalizer Not Or Pow RNN Reciprocal Relu Round SVMRegressor Scaler Selu Shape Sigmoid
    Sign Sin Size Softmax Softplus Sqrt Sub Sum Tanh Transpose TreeEnsembleRegressor Where
"""
# With these, the values of each input but the first decide a size. With two more, the first does too.
_SIZED = """
    Expand Pad ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare
    Reshape Slice Split Squeeze Tile TopK Unsqueeze
"""
_SIZED_FROM = {"ConstantOfShape": 0, "Range": 0} | dict.fromkeys(_SIZED.split(), 1)
# As much of onnx.proto as is read here, by field number. The onnx package is not installed aboard.
_FIELDS = {
    "Attribute": {1: "bytes name", 8: "repeated int64 ints", 9: "repeated bytes strings"},
    "Node": {
        1: "repeated bytes input",
        2: "repeated bytes output",
        4: "bytes op_type",
        5: "repeated Attribute attribute",
    },
    "Graph": {1: "repeated Node node"},
    "Model": {7: "Graph graph", 25: "repeated bytes functions"},
}


def screen(graph: bytes) -> None:
    """Raises ModelError."""
    try:
        model = _model_class().FromString(graph)
    except DecodeError:
        raise ModelError("not an ONNX model that can be run (it is damaged, or another kind of file)") from None
    if model.functions:
        raise ModelError("defines operators of its own, which `edge train` never does")
    varying, plain = _varying(model.graph.node), _PLAIN.split()
    for node in model.graph.node:
        kind = node.op_type.decode("ascii", "replace")
        if kind not in plain and kind not in _SIZED_FROM:
            raise ModelError(f"uses the operator {kind[:40]!r}, whose time and memory have no known bound")
        if kind in _SIZED_FROM and varying.intersection(node.input[_SIZED_FROM[kind] :]):
            raise ModelError(f"lets its input decide the size of a tensor, in {kind}, so its memory has no bound")
        if kind == "TreeEnsembleRegressor":
            _require_trees(node)


def _model_class() -> Any:
    file, field = descriptor_pb2.FileDescriptorProto(name="screened.proto"), descriptor_pb2.FieldDescriptorProto
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for number, text in fields.items():
            *repeated, kind, field_name = text.split()
            label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            typed = {"type_name": kind} if kind in _FIELDS else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=field_name, number=number, label=label, **typed)
    return message_factory.GetMessages([file])["Model"]


def _varying(nodes: Any) -> set[bytes]:
    """The tensors whose values depend on those of the input."""
    readers: dict[bytes, list[Any]] = {}
    for node in nodes:
        for name in node.input if node.op_type not in (b"Shape", b"Size") else ():
            readers.setdefault(name, []).append(node)
    varying, unvisited = {b"x"}, [b"x"]
    while unvisited:
        for node in readers.get(unvisited.pop(), ()):
            unvisited += set(node.output) - varying
            varying.update(node.output)
    return varying - {b""}  # which stands for an input that is left out


def _require_trees(node: Any) -> None:
    """onnxruntime would follow a branch that leads back up its tree for ever."""
    attributes = {attribute.name: attribute for attribute in node.attribute}
    try:
        if len(attributes) < len(node.attribute):
            raise ValueError("an attribute is given twice")
        if not all(child > parent for _, parent, child in _branches(attributes)):  # as in all that we write
            order: TopologicalSorter[tuple[int, int]] = TopologicalSorter()
            for tree, parent, child in _branches(attributes):
                order.add((tree, child), (tree, parent))
            order.prepare()
    except CycleError:
        raise ModelError("has a decision tree that runs in a circle") from None
    except (KeyError, ValueError):
        raise ModelError("has a decision tree that is damaged") from None


def _branches(attributes: dict[bytes, Any]) -> Iterator[tuple[int, int, int]]:
    """The tree, the parent and the child of each."""
    ids = (attributes[b"nodes_" + name + b"ids"].ints for name in (b"tree", b"node", b"truenode", b"falsenode"))
    for mode, tree, parent, *children in zip(attributes[b"nodes_modes"].strings, *ids, strict=True):
        if mode != b"LEAF":
            yield from ((tree, parent, child) for child in children)

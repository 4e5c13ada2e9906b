"""Small model files, each with a sound card, that would hang or exhaust a process that ran them."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from models.training.graph import Graph

SOUND_MODEL = Path(__file__).parents[1] / "releases/0.1.0/gateway/fuel.onnx"


def endless_loop(graph):
    def flag(name):
        return helper.make_tensor_value_info(name, TensorProto.BOOL, [])

    def amount(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [])

    nodes = [helper.make_node("Identity", [name], [f"{name}2"]) for name in ("go", "sum")]
    turn = helper.make_tensor_value_info("turn", TensorProto.INT64, [])
    body = helper.make_graph(nodes, "body", [turn, flag("go"), amount("sum")], [flag("go2"), amount("sum2")])
    return graph.op("Loop", graph.integers(2**62), "", 0.0, body=body)


def square(graph, side):
    return graph.op("Expand", graph.op("ReduceMax", "x", keepdims=0), graph.integers([side, side]))


def huge_tensor(graph):
    return graph.op("ReduceMax", square(graph, 30_000), keepdims=0)


def slow(graph, products=12):
    result = matrix = graph.mul(square(graph, 1500), 0.0)
    for _ in range(products):
        result = graph.op("MatMul", result, matrix)
    return graph.op("ReduceMax", result, keepdims=0)


def huge_on_other_inputs(graph):
    excess = graph.op("Relu", graph.op("Sub", graph.op("ReduceMax", "x", keepdims=0), 1e6))
    size = graph.op("Cast", graph.add(excess, np.ones(2)), to=TensorProto.INT64)
    return graph.op("ReduceMax", graph.op("Expand", 1.0, size), keepdims=0)


def circle_on_other_inputs(graph):
    nodes = {
        "treeids": [0, 0, 0, 0],
        "nodeids": [0, 1, 2, 3],
        "featureids": [0, 0, 0, 0],
        "modes": ["BRANCH_GT", "LEAF", "BRANCH_GT", "LEAF"],
        "values": [1e6, 0.0, 1e6, 0.0],
        "truenodeids": [2, 0, 2, 0],
        "falsenodeids": [1, 0, 3, 0],
    }
    targets = {"treeids": [0, 0], "nodeids": [1, 3], "ids": [0, 0], "weights": [1.0, 2.0]}
    named = {f"nodes_{key}": value for key, value in nodes.items()} | {f"target_{k}": v for k, v in targets.items()}
    return graph.op("TreeEnsembleRegressor", "x", domain="ai.onnx.ml", n_targets=1, **named)


def write_model(path, term):
    """Its output is its first input, plus what `term` adds to the graph."""
    sound = onnx.load(SOUND_MODEL)
    graph = Graph({"x": [None, sound.graph.input[0].type.tensor_type.shape.dim[1].dim_value]})
    model = graph.build({"y": (graph.add(graph.take("x", [0]), term(graph)), [None, 1])})
    model.metadata_props.extend(sound.metadata_props)
    path.write_bytes(model.SerializeToString())
    return path

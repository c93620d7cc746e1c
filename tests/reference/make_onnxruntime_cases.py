#!/usr/bin/env python3
"""Writes onnxruntime.safetensors: bidirectional layers with random weights, where a wrong order of gates shows."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper
from safetensors.numpy import save_file

random = np.random.default_rng(0)
cases = {}
for name, op, gates, options in [
    ("lstm", "LSTM", 4, {}),
    ("peephole", "LSTM", 4, {}),
    ("gru", "GRU", 3, {}),
    ("gru_linear_before_reset", "GRU", 3, {"linear_before_reset": 1}),
    ("rnn", "RNN", 1, {}),
    ("relu", "RNN", 1, {"activations": ["Relu", "Relu"]}),
]:
    shapes = {"X": (6, 3, 4), "W": (2, gates * 5, 4), "R": (2, gates * 5, 5), "B": (2, gates * 10)}
    names = [*shapes]
    if name == "peephole":
        shapes["P"] = (2, 15)
        names += ["", "", "", "P"]
    inputs = {key: random.uniform(-0.7, 0.7, shape).astype("f") for key, shape in shapes.items()}
    node = helper.make_node(op, names, ["Y"], hidden_size=5, direction="bidirectional", **options)
    declared = [helper.make_tensor_value_info(key, TensorProto.FLOAT, shape) for key, shape in shapes.items()]
    graph = helper.make_graph([node], name, declared, [helper.make_tensor_value_info("Y", TensorProto.FLOAT, None)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)
    cases |= {f"{name}.{key}": value for key, value in {**inputs, "Y": y}.items()}
save_file(cases, Path(__file__).parent / "onnxruntime.safetensors")

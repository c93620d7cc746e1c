#!/usr/bin/env python3
"""convert_onnx_cases.py DIR OUT.json: rewrites ONNX's backend test cases in a form that the tests can read."""

import json
import sys
from pathlib import Path

import onnx
from onnx import helper, numpy_helper


def tensors(folder, prefix, values):
    arrays = (numpy_helper.to_array(onnx.load_tensor(str(folder / f"{prefix}_{i}.pb"))) for i in range(len(values)))
    return {
        value.name: {"shape": array.shape, "values": array.flatten().tolist()}
        for value, array in zip(values, arrays, strict=True)
    }


cases = {}
for folder in sorted(Path(sys.argv[1]).glob("test_*")):
    graph, data = onnx.load(str(folder / "model.onnx")).graph, folder / "test_data_set_0"
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in graph.node[0].attribute}
    cases[folder.name] = {
        "op": graph.node[0].op_type,
        **attributes,
        **tensors(data, "input", graph.input),
        **tensors(data, "output", graph.output),
    }
Path(sys.argv[2]).write_text(json.dumps(cases))

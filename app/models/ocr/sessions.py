"""Opens PP-OCR's two networks, from the files in RapidOCR's wheel."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import rapidocr
from onnx import helper, numpy_helper

_MODELS = Path(rapidocr.__file__).parent / "models"
_RECOGNISER = _MODELS / "PP-OCRv6_rec_small.onnx"
_CONTRIB = "com.microsoft"
# Two 1 x 1 convolutions with their biases, and a GELU between them. These blocks are three quarters of the recogniser's time.
_BLOCK = ["Conv", "Add", "Identity", "Identity", "Div", "Erf", "Add", "Mul", "Mul", "Conv", "Add"]
_SECOND_CONVOLUTION = 9


def detector(threads: int) -> Any:
    return _session(str(_MODELS / "PP-OCRv6_det_small.onnx"), threads)


def recogniser() -> Any:
    return _session(str(_RECOGNISER), 1)


def quick_recogniser() -> Any:
    """The recogniser with its widest layers in 8-bit integers."""
    model = onnx.load(_RECOGNISER)
    graph, nodes = model.graph, list[onnx.NodeProto]()
    for node in graph.node:
        nodes.append(node)
        if [each.op_type for each in nodes[-len(_BLOCK) :]] == _BLOCK:
            nodes[-len(_BLOCK) :] = _in_integers(graph, nodes[-len(_BLOCK) :])
    used = {name for node in nodes for name in node.input}
    weights = [each for each in graph.initializer if each.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, weights))
    model.opset_import.append(helper.make_opsetid(_CONTRIB, 1))
    return _session(model.SerializeToString(), 1)


def _session(model: str | bytes, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # The arena would keep the memory of the largest picture, and a memory plan takes more than the tensors that are alive.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # The detector produces many denormal floats, which would take a third of its time.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _in_integers(graph: onnx.GraphProto, block: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """Returns the block as two matrix products over the channels, and adds their weights to the graph."""
    stored, output = {each.name: each for each in graph.initializer}, block[-1].output[0]
    steps = [f"{output}.{step}" for step in range(4)]

    def product(first: int, given: str, result: str) -> onnx.NodeProto:
        weight, bias = (numpy_helper.to_array(stored[node.input[1]]) for node in block[first : first + 2])
        weight = weight[:, :, 0, 0].T
        # AVX2 adds each two neighbouring products in 16 bits, so their weights together must fit in a byte too.
        scales = np.abs(np.vstack([weight, weight[::2] + weight[1::2]])).max(axis=0).clip(1e-30) / 127
        whole = np.rint(weight / scales).astype(np.int8)
        arrays = {f"{result}.weight": whole, f"{result}.scales": scales, f"{result}.bias": np.ravel(bias)}
        graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
        inputs = [given, f"{result}.weight", f"{result}.scales", "", f"{result}.bias"]
        return helper.make_node("DynamicQuantizeMatMul", inputs, [result], domain=_CONTRIB)

    return [
        helper.make_node("Transpose", block[0].input[:1], steps[:1], perm=[0, 2, 3, 1]),
        product(0, steps[0], steps[1]),
        helper.make_node("Gelu", steps[1:2], steps[2:3], domain=_CONTRIB),
        product(_SECOND_CONVOLUTION, steps[2], steps[3]),
        helper.make_node("Transpose", steps[3:], [output], perm=[0, 3, 1, 2]),
    ]

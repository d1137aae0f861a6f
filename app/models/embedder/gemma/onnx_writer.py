"""Writes an ONNX graph node by node, streaming the weights to a file beside it."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from app.models.embedder.gemma.graph import Operand, Shape, Tensor

_PAGE = 4096


def ints(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def declared(name: Tensor, shape: Shape | None, dtype: type[np.generic]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


class OnnxWriter:
    opsets: Mapping[str, int]

    def __init__(self, path: Path) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._path = path
        self._weights = path.with_suffix(".weights")
        self._weights.write_bytes(b"")
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._numbers = count()

    def name(self, kind: str) -> Tensor:
        return f"{kind}_{next(self._numbers)}"

    def input(self, name: str, shape: Shape, dtype: type[np.generic] = np.float32) -> Tensor:
        self._inputs.append(declared(name, shape, dtype))
        return name

    def constant(self, value: NDArray[Any] | float) -> Tensor:
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float32)
        name = self.name("constant")
        if array.nbytes < _PAGE:
            self._constants.append(numpy_helper.from_array(array, name))
            return name
        with self._weights.open("ab") as file:
            file.write(bytes(-file.tell() % _PAGE))  # Aligned, so that the runtime can map it.
            location = {"location": self._weights.name, "offset": file.tell(), "length": array.nbytes}
            file.write(np.ascontiguousarray(array).data)
        tensor = onnx.TensorProto(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        for key, text in location.items():
            tensor.external_data.add(key=key, value=str(text))
        self._constants.append(tensor)
        return name

    def ops(self, kind: str, outputs: int, *operands: Operand, **attributes: Any) -> list[Tensor]:
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        names = [self.name(kind) for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, name=names[0], **attributes))
        return names

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Tensor:
        return self.ops(kind, 1, *operands, **attributes)[0]

    def add(self, left: Operand, right: Operand) -> Tensor:
        return self.op("Add", left, right)

    def mul(self, left: Operand, right: Operand) -> Tensor:
        return self.op("Mul", left, right)

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return self.op("Reshape", x, ints(*shape))

    def transpose(self, x: Tensor, *order: int) -> Tensor:
        return self.op("Transpose", x, perm=order)

    def slice(self, x: Tensor, axis: int, start: int, end: int) -> Tensor:
        return self.op("Slice", x, ints(start), ints(end), ints(axis))

    def save(self, name: str, value: Tensor, shape: Shape) -> None:
        self.save_all({name: value}, shape)

    def save_all(self, values: Mapping[str, Tensor], shape: Shape | None = None) -> None:
        self.nodes += [
            helper.make_node("Identity", [value], [name], name=name) for name, value in values.items()
        ]
        outputs = [declared(name, shape, np.float32) for name in values]
        graph = helper.make_graph(self.nodes, self._path.stem, self._inputs, outputs, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=version, producer_name="crossfind")
        self._path.write_bytes(model.SerializeToString())

"""Stands in for `pulsar2 build`: checks a config and its calibration data, and links the ONNX file."""

import argparse
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import onnx

parser = argparse.ArgumentParser()
parser.add_argument("command", choices=["build"])
parser.add_argument("--target_hardware", choices=["AX650"], required=True)
for flag in ("--input", "--config", "--output_dir"):
    parser.add_argument(flag, type=Path, required=True)
given = parser.parse_args()

config = json.loads(given.config.read_bytes())
assert (config["model_type"], config["npu_mode"]) == ("ONNX", "NPU3")
assert [layer["data_type"] for layer in config["quant"]["layer_configs"]] == ["U16"]
sources = {source["tensor_name"]: source for source in config["quant"]["input_configs"]}
inputs = {value.name: value.type.tensor_type for value in onnx.load(given.input).graph.input}
assert set(sources) == set(inputs)

listings = set()
for name, tensor in inputs.items():
    assert sources[name]["calibration_format"] == "Numpy"
    with tarfile.open(sources[name]["calibration_dataset"]) as archive:
        listings.add(tuple(archive.getnames()))
        for member in archive:
            array = np.load(io.BytesIO(archive.extractfile(member).read()))
            assert array.shape == tuple(size.dim_value for size in tensor.shape.dim), name
            assert array.dtype == onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), name
            assert array.flags.c_contiguous and np.isfinite(array).all() and array.any(), name
(listing,) = listings  # Inputs are paired by file name.
assert listing and len(set(listing)) == len(listing)

given.output_dir.mkdir(parents=True, exist_ok=True)
(given.output_dir / "compiled.axmodel").hardlink_to(given.input)

"""ONNX Runtime, as background work uses it."""

from pathlib import Path
from typing import Any

import onnxruntime


def open_session(graph: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.enable_cpu_mem_arena = False  # It would keep the memory of the largest input.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # The text detector makes many, and they take a third of its time.
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    return onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])

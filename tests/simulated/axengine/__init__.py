"""Stands in for Axera's `axengine`, traps included. An "axmodel" is an ONNX file, run by ONNX Runtime.

SIMULATED_CARD names a folder. Its settings.json is read at every step, and its events.jsonl says what happened.
"""

import importlib
import json
import os
import signal
import threading
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime

PCIE, ON_CHIP = "AXCLRTExecutionProvider", "AxEngineExecutionProvider"

_FOLDER = Path(os.environ["SIMULATED_CARD"])
_DTYPES = {f"tensor({sign}int{bits})": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32)}
_DTYPES["tensor(float)"] = "float32"
_busy = threading.Lock()
_graphs = weakref.WeakValueDictionary()  # Cards share a graph, since a real one is slow to open.
_loaded = []  # Neither `with` nor `del` frees a model.

_has_died = False  # The driver starts once in a process, so only a new process can reach the card again.

during_run = None  # A test in this process may set a function, which is given the graph's name.


def _setting(name, default=None):
    return json.loads((_FOLDER / "settings.json").read_bytes()).get(name, default)


def _record(event, **details):
    with (_FOLDER / "events.jsonl").open("a") as file:
        file.write(json.dumps({"event": event, "pid": os.getpid(), **details}) + "\n")


def _is_dead():
    global _has_died
    _has_died = _has_died or _setting("fault") == "dead"
    return _has_died


def get_available_providers():
    return _setting("providers", [PCIE])


if not get_available_providers():
    raise ImportError("No providers found.")
print("[INFO] Available providers: ", get_available_providers())


def _nodes(nodes):
    if any(node.type not in _DTYPES or not all(isinstance(n, int) for n in node.shape) for node in nodes):
        raise ValueError("Unsupported data type or shape.")
    return [SimpleNamespace(name=n.name, shape=n.shape, dtype=np.dtype(_DTYPES[n.type])) for n in nodes]


def _open(source):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        key = source if isinstance(source, bytes) else (source, Path(source).stat().st_mtime_ns)
        graph = _graphs.get(key) or onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    except Exception:
        raise RuntimeError("axclrtEngineLoadFromFile failed.") from None
    _graphs[key] = graph
    return graph


class _Model:
    def __init__(self, source, provider, options):
        self.graph, device = None, 0
        if _setting("native_log"):  # The C library knows nothing of sys.stdout.
            os.write(1, b"[2025-01-01 00:00:00.000][1][I][runtime] a line of the driver's log\n")
        if _setting("fault") == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if provider == PCIE:
            device = 0 if options is None else options[0].get("device_id", 0)
            if not (cards := _setting("cards", 1)):
                raise RuntimeError("Get AXCL device failed 0x00000000, find total 0 device.")
            if device >= cards:
                raise RuntimeError(f"Device index {device} is out of range, total {cards} device.")
        if _is_dead():  # The engine does not start, and the fallback for that is broken.
            raise AttributeError("cdata 'axclrtEngineVNpuKind *' has no attribute 'value'")
        if _setting("fault") == "context":
            raise RuntimeError("axclrtGetCurrentContext failed")
        if isinstance(source, os.PathLike):
            raise AttributeError("'PosixPath' object has no attribute 'encode'")
        graph = _open(source)
        self.inputs, self.outputs = _nodes(graph.get_inputs()), _nodes(graph.get_outputs())
        self.graph, self.name = graph, Path(source).stem if isinstance(source, str) else "bytes"
        _loaded.append(self)
        _record("load", graph=self.name, device=device, provider=provider)

    def __del__(self):
        if not hasattr(self, "name"):
            raise TypeError("'NoneType' object is not subscriptable")

    def _unload(self):
        if _busy.locked():
            _record("overlap", graph=self.name)
        if self.graph:
            self.graph = None
            _record("unload", graph=self.name)

    def run(self, wanted, feed):
        names = [node.name for node in self.outputs]
        if missing := [node.name for node in self.inputs if node.name not in feed]:
            raise ValueError(f"Required inputs ({missing}) are missing from input feed.")
        order = [(names if wanted is None else wanted).index(name) for name in names]
        copied = {}
        for node in self.inputs:
            array = feed[node.name]
            assert (list(array.shape), array.dtype) == (node.shape, node.dtype), f"model inputs({node.name})"
            # Memory is copied as it lies, whatever its order.
            copied[node.name] = array.ravel("F" if array.flags.f_contiguous else "C").reshape(node.shape)
        if not _busy.acquire(blocking=False):
            _record("overlap", graph=self.name)
            raise RuntimeError("Two calls share the buffers.")
        try:
            _record("run", graph=self.name)
            if during_run:
                during_run(self.name)
            while _setting("fault") == "hang":
                time.sleep(0.01)
            if self.graph is None or _is_dead():
                raise RuntimeError("axclrtEngineExecute failed 0x-7fcffe7f")
            outputs = self.graph.run(None, copied)
        finally:
            _busy.release()
        spoiled = _setting("fault") == "nan"
        return [np.full_like(outputs[place], np.nan) if spoiled else outputs[place] for place in order]


class InferenceSession:
    def __init__(self, path_or_bytes, sess_options=None, providers=None, provider_options=None):
        available = get_available_providers()
        listed = available if providers is None else [providers] if isinstance(providers, str) else providers
        # The options in a (name, options) pair are dropped without a word.
        names = [p if isinstance(p, str) else p[0] for p in listed] if isinstance(listed, list) else []
        provider = next((name for name in names if name in available), None)
        if provider is None:
            raise ValueError(f"No available provider found in {providers}.")
        print(f"[INFO] Using provider: {provider}")
        driver = importlib.import_module("axengine._axclrt" if provider == PCIE else "axengine._axe")
        self._sess = driver.Session(path_or_bytes, provider, provider_options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        return False

    def get_inputs(self):
        return self._sess.inputs

    def get_outputs(self):
        return self._sess.outputs

    def run(self, output_names, input_feed):
        return self._sess.run(output_names, input_feed)

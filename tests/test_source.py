import os
import re
import subprocess
import sys

from tests.servers import ROOT


def test_no_pattern_repeats_a_group_possessively():
    """Python 3.11.2, as in Debian 12 and Raspberry Pi OS, matches those wrongly. An atomic group does the same job."""
    possessive = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")
    sources = [path for package in ("app", "index") for path in (ROOT / package).rglob("*.py")]
    assert sources
    assert [path for path in sources if possessive.search(path.read_text("utf-8"))] == []


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    command = [
        sys.executable,
        "-c",
        "import app.models.embedder.devices.cpu, onnxruntime; onnxruntime.SessionOptions()",
    ]
    subprocess.run(command, cwd=ROOT, env=variables | {"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.rglob("*onnxruntime*")) == []


def test_numpy_starts_no_threads_of_its_own():
    variables = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    script = "import os, app, numpy; numpy.ones((512, 512)) @ numpy.ones((512, 512)); print(len(os.listdir('/proc/self/task')))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=variables) == b"1\n"

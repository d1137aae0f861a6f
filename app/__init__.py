"""The service."""

import os

# Unless they are told before they load, these libraries report on their use to their makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# OpenBLAS's thread pool can spin for ever in a process with many threads. NumPy's matrix products here are too small to need it.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

"""Runs compiled graphs on an Axera NPU, on a PCIe card or on the chip, through `axengine`."""

import atexit
import gc
import importlib
import io
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np

from app.models.embedder.devices.card_access import CardAbsent, Ownership, Turns
from app.models.embedder.devices.runner import Feed
from app.models.embedder.interface import Lane
from index.errors import DeviceFault, SetupError

log = logging.getLogger(__name__)

# axengine is installed from this wheel, because the package of that name on PyPI is not Axera's.
WHEEL = "https://github.com/AXERA-TECH/pyaxengine/releases/download/0.1.3.rc3/axengine-0.1.3-py3-none-any.whl"
PCIE, ON_CHIP = "AXCLRTExecutionProvider", "AxEngineExecutionProvider"
_HOST_DEVICE = Path("/dev/axcl_host")
_DRIVER_MODULES = {PCIE: "axengine._axclrt", ON_CHIP: "axengine._axe"}
_NO_CARD = ("Get AXCL device failed", "is out of range", "Set AXCL device failed")
# Errors that a session raises before it reads its file, so they mean that the NPU is down. The first appears when axengine
# fails while it builds its own error message.
_NPU_DOWN = ("axclrtEngineVNpuKind", "axclrtGetCurrentContext failed", "Failed to get VNPU attribute")

Signature = dict[str, tuple[tuple[int, ...], str]]  # Shape and dtype, by tensor name.


def with_hex_codes(message: str) -> str:
    """Rewrites the driver's error codes in a message as 0x8......., which is how its documents spell them.

    The codes are negative 32-bit numbers. axengine prints some in decimal, and others as "0x-7fcffe7f".
    """

    def spelled(code: re.Match[str]) -> str:
        size = int(code[1], 16) if code[1] else int(code[2])
        return f"0x{-size & 0xFFFFFFFF:08x}" if size <= 1 << 31 else code[0]

    return re.sub(r"(?<![\w/.-])(?:0x-([0-9a-f]{7,8})|-(\d{10}))\b", spelled, message)


@contextmanager
def quietly() -> Iterator[None]:
    """Sends what axengine prints to the debug log, and hides the errors that its half-made sessions raise when collected."""
    printed, hook = io.StringIO(), sys.unraisablehook
    sys.unraisablehook = lambda _: None
    try:
        with redirect_stdout(printed):
            yield
    finally:
        sys.unraisablehook = hook
        if printed.getvalue():
            log.debug("%s", printed.getvalue().strip())


def _not_installed(error: ModuleNotFoundError) -> CardAbsent:
    return CardAbsent(f"{error.name} is not installed. Run: {sys.executable} -m pip install {WHEEL}")


def import_axengine() -> Any:
    """Imports axengine, or raises CardAbsent. The import looks for the driver's library by name, and does not load it."""
    try:
        with quietly():
            return importlib.import_module("axengine")
    except ModuleNotFoundError as error:
        raise _not_installed(error) from None
    except ImportError:
        raise CardAbsent(
            "The AXCL driver is missing: no libaxcl_rt or libax_engine was found. "
            "Install the axclhost package, run ldconfig, and log in again."
        ) from None


def _start_driver(provider: str) -> None:
    """Starts the driver.

    axengine would start it on opening its first graph, where a failure would look like a bad graph file.
    """
    try:
        with quietly():
            importlib.import_module(_DRIVER_MODULES[provider])
    except ModuleNotFoundError as error:
        if error.name != _DRIVER_MODULES[provider]:  # The module is not public, so a release may move it.
            raise _not_installed(error) from None
    except RuntimeError as error:
        cause = with_hex_codes(str(error)).rstrip(".")
        raise CardAbsent(f"The AXCL driver does not start ({cause}). Check axcl-smi and dmesg.") from None
    except Exception as error:  # A library, or a function in one, is missing.
        raise CardAbsent(
            f"The AXCL driver does not load ({str(error).rstrip('.')}). Install it again, and run ldconfig."
        ) from None


def choose_provider(axengine: Any, index: int | None) -> str:
    available = axengine.get_available_providers()
    if PCIE in available and (ON_CHIP not in available or index is not None or _HOST_DEVICE.exists()):
        return PCIE
    if index:
        raise CardAbsent(
            f"There is no card {index}: this machine has only its on-chip NPU. Use --device axcl."
        )
    return ON_CHIP


def _bind_context(inner: Any) -> None:
    """Binds a session's card context to this thread. axengine does that before a run, but not before an unload."""
    with suppress(AttributeError):  # The on-chip NPU has no contexts.
        library = sys.modules[type(inner).__module__].axclrt_lib
        library.axclrtSetCurrentContext(inner._thread_context[0])


def _bind_context_at_exit() -> bool:
    """Arranges for the main thread to get this thread's card context at exit, and returns whether it did.

    axengine stops the NPU from the main thread, which would otherwise have no context.
    """
    runtime = sys.modules.get("axengine._axclrt")
    if runtime is None or not getattr(runtime, "_is_axclrt_engine_initialized", False):
        return False
    context = runtime.axclrt_cffi.new("axclrtContext *")
    if runtime.axclrt_lib.axclrtGetCurrentContext(context) != 0:
        return False
    atexit.register(runtime.axclrt_lib.axclrtSetCurrentContext, context[0])
    return True


class Card:
    def __init__(self, index: int | None = None) -> None:
        self._axengine = import_axengine()
        self._provider = choose_provider(self._axengine, index)
        self._index = index or 0
        self._ownership = Ownership(self._index)
        try:
            _start_driver(self._provider)
        except BaseException:
            self._ownership.release()
            raise
        self._turns = Turns()
        self._sessions: dict[Path, Any] = {}
        self._closed = False
        self._binds_at_exit = False
        self.name = "axcl" if self._index == 0 else f"axcl:{self._index}"
        # Starting the driver registered axengine's exit handler, which frees graphs even during a call. This handler is
        # registered later, so it runs first, and it waits for the call to end.
        atexit.register(self.close)

    def load(self, path: Path) -> "CardRunner":
        with self._turns.take(urgent=True):
            session = self._session(path)
            inputs, outputs = (
                {node.name: (tuple(node.shape), np.dtype(node.dtype).name) for node in nodes}
                for nodes in (session.get_inputs(), session.get_outputs())
            )
        return CardRunner(self, path, inputs, outputs)

    def unload(self, path: Path) -> None:
        with self._turns.take(urgent=True):
            self._unload(path)

    def call(self, path: Path, feed: Feed, lane: Lane) -> list[Any]:
        """Runs a graph on the card. After a fault every graph is unloaded, and each is loaded again when it is next needed."""
        with self._turns.take(urgent=lane.urgent):
            lane.check()
            try:
                # No output names are given: with names, axengine refuses a subset and may reorder the outputs.
                outputs: list[Any] = self._session(path).run(None, feed)
                if all(np.isfinite(output).all() for output in outputs):
                    return outputs
                cause = "it returned NaN or infinity"
            except Exception as error:
                cause = with_hex_codes(str(error)).rstrip(".")
            log.error("The card failed in %s: %s. Its graphs will be reloaded.", path.name, cause)
            self._unload(*self._sessions)
        raise DeviceFault(
            f"The card failed in {path.name}: {cause}. If it keeps failing, check axcl-smi and dmesg."
        )

    def close(self) -> None:
        with self._turns.take(urgent=True):
            self._closed = True
            self._unload(*self._sessions)
            self._ownership.release()
        atexit.unregister(self.close)

    def _session(self, path: Path) -> Any:
        if self._closed:
            raise SetupError("The card has been closed.")
        if path not in self._sessions:
            with quietly():
                try:
                    # axengine ignores `provider_options` in any other form, and accepts a path only as a str.
                    self._sessions[path] = self._axengine.InferenceSession(
                        str(path), providers=[self._provider], provider_options=[{"device_id": self._index}]
                    )
                    return self._sessions[path]
                except Exception as error:
                    cause = with_hex_codes(str(error)).rstrip(".")
                finally:  # A load that fails may have started the NPU too.
                    self._binds_at_exit = self._binds_at_exit or _bind_context_at_exit()
                gc.collect()
            if any(sign in cause for sign in _NO_CARD):
                raise CardAbsent(f"Card {self._index} was not found ({cause}). Check lspci and axcl-smi.")
            if any(sign in cause for sign in _NPU_DOWN):
                raise CardAbsent(f"The NPU of card {self._index} does not start. Check axcl-smi and dmesg.")
            raise SetupError(
                f"The card cannot load {path} ({cause}). Check that the file is whole, "
                "and with axcl-smi that the card has memory free."
            )
        return self._sessions[path]

    def _unload(self, *paths: Path) -> None:
        for path in paths:
            # axengine has no public way to free the card's memory. A dead card has none left to free.
            with suppress(Exception):
                inner = self._sessions.pop(path)._sess
                _bind_context(inner)
                # The method is disabled, so that axengine does not unload the graph again at exit.
                unload, inner._unload = inner._unload, lambda: None
                unload()


class CardRunner:
    def __init__(self, card: Card, path: Path, inputs: Signature, outputs: Signature) -> None:
        self.path = path
        self.inputs = inputs
        self.outputs = outputs
        self._card = card
        # Kept as dtypes, since comparing them is far quicker than getting their names on each run.
        self._taken = {name: (shape, np.dtype(dtype)) for name, (shape, dtype) in inputs.items()}

    def run(self, feed: Feed, lane: Lane) -> Feed:
        # The feed is checked and made contiguous here, because axengine checks only by `assert`, ignores unknown names, and
        # scrambles arrays in Fortran order.
        if {name: (array.shape, array.dtype) for name, array in feed.items()} != self._taken:
            fed = {name: (array.shape, array.dtype.name) for name, array in feed.items()}
            raise DeviceFault(f"{self.path.name} takes {self.inputs}, not {fed}. Export the bundle again.")
        contiguous = {name: np.ascontiguousarray(array) for name, array in feed.items()}
        return dict(zip(self.outputs, self._card.call(self.path, contiguous, lane), strict=True))

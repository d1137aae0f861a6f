"""Collects facts about the machine, the driver and a bundle for a hardware report. No bundle script is executed."""

import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from app.models.embedder.card.card_process import Child, Parent
from app.models.embedder.devices import axcl
from app.models.embedder.devices.card_access import DEVICE_NODES, CardTaken
from app.runtime.threads import cores
from index.errors import CrossfindError

_PACKAGES = ("crossfind", "axengine", "cffi", "ml-dtypes", "numpy", "onnxruntime", "pillow", "tokenizers")
_CARD_PCI_DEVICE = "0x0650"
_SMI_FOLDER = "/usr/bin/axcl"  # Only a login shell has this folder on its PATH.
_SMI_SECONDS = 10
_MOST_FILES = 500


def _read(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace").strip("\0\n ")
    except OSError:
        return None


def versions() -> dict[str, str | None]:
    found: dict[str, str | None] = {"python": platform.python_version(), **dict.fromkeys(_PACKAGES)}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def machine() -> dict[str, Any]:
    system = platform.system()
    with suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return {
        "board": _read(Path("/proc/device-tree/model")) or _read(Path("/sys/class/dmi/id/product_name")),
        "architecture": platform.machine(),
        "system": system,
        "kernel": platform.release(),
        "cores": os.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
    }


def described_machine() -> str:
    """Describes the machine in one line, since a measured figure means nothing without it."""
    # x86 names the processor; a Raspberry Pi names the board.
    named = re.search(r"^(?:model name|Model)\s*: (.+)", _read(Path("/proc/cpuinfo")) or "", re.M)
    processor = named[1].strip() if named else platform.processor() or "unknown processor"
    return (
        f"{processor}, {cores()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    )


def pcie_cards() -> list[dict[str, str | None]]:
    return [
        {"address": folder.name}
        | {name: _read(folder / f"current_{name}") for name in ("link_speed", "link_width")}
        for folder in sorted(Path("/sys/bus/pci/devices").glob("*"))
        if _read(folder / "device") == _CARD_PCI_DEVICE
    ]


def installation() -> dict[str, Any]:
    """Reports the driver's kernel modules and device nodes, and what `axcl-smi` prints: versions, temperature and memory."""
    modules = [line.split()[0] for line in (_read(Path("/proc/modules")) or "").splitlines()]
    return {
        "modules": [name for name in modules if name.startswith(("ax_", "axcl"))],
        "nodes": {
            node: "usable" if os.access(node, os.R_OK | os.W_OK) else "forbidden"
            for node in DEVICE_NODES
            if Path(node).exists()
        },
        "smi": _smi(),
    }


def _smi() -> str | None:
    program = shutil.which("axcl-smi") or shutil.which("axcl-smi", path=_SMI_FOLDER)
    if program is None:
        return None
    try:
        done = subprocess.run([program], capture_output=True, errors="replace", timeout=_SMI_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return done.stdout + done.stderr


def files(folder: Path) -> dict[str, Any]:
    """Returns the sizes of a bundle's files by name.

    Hidden folders, and the build folders that an export leaves, are skipped.
    """
    sizes: dict[str, int | None] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and name not in ("build", "calibration", "__pycache__")
        )
        for path in (Path(parent, name) for name in sorted(names)):
            if len(sizes) == _MOST_FILES:
                return {"files": sizes, "has_more_files": True}
            sizes[str(path.relative_to(folder))] = path.stat().st_size if path.exists() else None
    return {"files": sizes, "has_more_files": False}


def _findings(graphs: list[Path], index: int | None) -> Iterator[Any]:
    """Yields axengine's execution providers once the driver has started, and then each graph's input and output tensors."""
    providers = ", ".join(axcl.import_axengine().get_available_providers())
    try:
        card = axcl.Card(index)
    except CardTaken:
        yield f"{providers}; not started, as another crossfind owns the card"
        raise
    with closing(card):
        yield providers
        for path in graphs:
            try:
                runner = card.load(path)
            except CrossfindError as error:
                yield {"error": error.message}
                continue
            card.unload(path)  # One at a time: the driver crashes when the card's memory runs out.
            yield {
                side: {
                    name: {"shape": list(shape), "dtype": dtype} for name, (shape, dtype) in tensors.items()
                }
                for side, tensors in (("inputs", runner.inputs), ("outputs", runner.outputs))
            }


def _send_findings(parent: Parent, graphs: list[Path], index: int | None) -> None:
    for finding in _findings(graphs, index):
        parent.send(finding)


def ask_driver(graphs: list[Path], index: int | None) -> tuple[str, list[dict[str, Any]]]:
    """Asks the driver, in a child process, for its providers and each graph's tensors. An error message replaces what fails."""
    found: list[Any] = []
    with closing(Child(_send_findings, graphs, index)) as child:
        try:
            while len(found) <= len(graphs):
                found.append(child.receive())
        except CrossfindError as error:
            found = found or [error.message]
            found += [{"error": error.message}] * (1 + len(graphs) - len(found))
    return found[0], found[1:]

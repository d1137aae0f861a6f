"""Compiles hnswlib and the CPU's kernels into the wheel, or into the clone for an editable install."""

import ctypes
import os
import platform
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pybind11
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

HNSWLIB_VERSION = "0.8.0"
HNSWLIB_SHA256 = "cb6d037eedebb34a7134e7dc78966441dfd04c9cf5ee93911be911ced951c44c"
HNSWLIB_MODULE = "index/hnsw/hnswlib" + sysconfig.get_config_var("EXT_SUFFIX")
INNER_PRODUCT = "index/hnsw/inner_product.cpp"
_FLAGS = [
    *("-std=c++17", "-O3", "-ffp-contract=fast", "-DNDEBUG", "-fvisibility=hidden"),
    *("-shared", "-fPIC", "-pthread"),
    "-w",  # hnswlib's own warnings would bury an error.
    # Without a registry of its own, pybind11 would refuse to load this module beside the published hnswlib.
    '-DPYBIND11_COMPILER_TYPE="_crossfind"',
    *(("-undefined", "dynamic_lookup") if sys.platform == "darwin" else ("-s",)),
]


def find_compiler() -> list[str]:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not shutil.which(compiler[0]):
        sys.exit(
            f"A C++ compiler ({compiler[0]}) is missing, and crossfind needs one to install. Install it (Debian, Ubuntu: "
            "sudo apt install g++; macOS: xcode-select --install), or name one in CXX."
        )
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        sys.exit(
            "Python's headers are missing, and crossfind needs them to install. Install them (Debian, Ubuntu: "
            f"sudo apt install python3.{sys.version_info.minor}-dev)."
        )
    return compiler


def fetch_hnswlib(folder: Path) -> Path:
    """A build requirement would arrive compiled, so pip is asked for the source. It uses the user's own index."""
    requirement = folder / "requirement.txt"
    requirement.write_text(f"hnswlib=={HNSWLIB_VERSION} --hash=sha256:{HNSWLIB_SHA256}\n")
    download = [sys.executable, "-m", "pip", "download", "--disable-pip-version-check", "--no-deps"]
    if subprocess.run([*download, "--no-binary", "hnswlib", "-r", requirement, "-d", folder]).returncode:
        sys.exit(
            f"pip could not download the source of hnswlib {HNSWLIB_VERSION}, which crossfind compiles. "
            "If you use a mirror of PyPI, name it in PIP_INDEX_URL."
        )
    # Python's own tarfile takes other arguments from one release to the next.
    subprocess.run(
        ["tar", "-xzf", f"hnswlib-{HNSWLIB_VERSION}.tar.gz", "--no-same-owner"], cwd=folder, check=True
    )
    return folder / f"hnswlib-{HNSWLIB_VERSION}"


def compile_hnswlib(root: Path, folder: Path) -> tuple[Path, Path]:
    """The module and hnswlib's licence, both in `folder`."""
    compiler = find_compiler()
    source, module = fetch_hnswlib(folder), folder / "module"
    headers = [
        source / "hnswlib",
        source / "python_bindings",
        pybind11.get_include(),
        *(sysconfig.get_path(name) for name in ("include", "platinclude")),
    ]
    flags = [*_FLAGS, *(f"-I{path}" for path in headers), *shlex.split(os.environ.get("CPPFLAGS", ""))]
    subprocess.run([*compiler, *flags, root / INNER_PRODUCT, "-o", module], check=True)
    return module, source / "LICENSE"


def are_kernels_current(kernels: dict[str, Any]) -> bool:
    """`kernels` is the namespace of compiler.py."""
    folder = kernels["LIBRARIES"] / kernels["digest"]()
    try:
        ctypes.CDLL(str(folder / "cpu.so"))  # The others would crash a CPU that lacks their instructions.
    except OSError:
        return False
    names = kernels["INSTRUCTION_SETS"].get(platform.machine(), ())
    return all((folder / f"{name}.so").exists() for name in names)


class CompilerHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        self._scratch = tempfile.TemporaryDirectory()
        kernels = runpy.run_path(str(root / "app/models/embedder/kernels/compiler.py"))
        if version == "editable":
            # Each extra installs the clone again, perhaps while tests run in it, so what is current is kept.
            with ThreadPoolExecutor() as pool:
                hnswlib = pool.submit(self._refresh_hnswlib, root)
                if not are_kernels_current(kernels):
                    kernels["build"]()
            hnswlib.result()
            return
        with ThreadPoolExecutor() as pool:
            libraries = pool.submit(kernels["build"])
            module, licence = compile_hnswlib(root, Path(self._scratch.name))
        build_data["force_include"] |= {
            str(module): HNSWLIB_MODULE,
            str(licence): "index/hnsw/hnswlib.LICENSE",
        }
        build_data["artifacts"] += [f"/{library.relative_to(root)}" for library in libraries.result()]
        build_data |= {"pure_python": False, "infer_tag": True}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()

    def _refresh_hnswlib(self, root: Path) -> None:
        target = root / HNSWLIB_MODULE
        changed = max((root / source).stat().st_mtime for source in (INNER_PRODUCT, "hatch_build.py"))
        if target.exists() and target.stat().st_mtime > changed:
            return
        module, _ = compile_hnswlib(root, Path(self._scratch.name))
        # A running server has the old file mapped, so that file is replaced and never overwritten.
        unfinished = target.with_name(f"hnswlib.{os.getpid()}.so")
        shutil.copy(module, unfinished)
        unfinished.replace(target)

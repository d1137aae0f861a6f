"""Compiles the CPU's kernels into the wheel, or into the clone for an editable install."""

import runpy
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        libraries = runpy.run_path(str(Path(self.root, "app/embed/kernels/building.py")))["build"]()
        if libraries and version != "editable":
            build_data["artifacts"] += [f"/{library.relative_to(self.root)}" for library in libraries]
            build_data["pure_python"] = False
            # They use nothing of Python's, so one wheel serves every version of it.
            build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")

"""The build back end: Hatchling, with the machine code of every entry point added to a standard wheel.

An editable install has none, and so does not wait for the compiler or install its libraries to build.
"""

import re
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from hatchling import build as hatchling
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parents[1]
#: The dependencies that the compiler and the compiled modules import.
NEEDED_TO_COMPILE = {"lazy-loader", "llvmlite", "numba", "numpy", "platformdirs", "scipy", "threadpoolctl"}


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    needed = [each for each in dependencies if re.split(r"[^\w-]", each)[0] in NEEDED_TO_COMPILE]
    return hatchling.get_requires_for_build_wheel(config_settings) + needed


def __getattr__(name: str) -> Any:
    """The other hooks are Hatchling's own."""
    return getattr(hatchling, name)


class MachineCodeHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._output = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        subprocess.run([sys.executable, ROOT / "build_support" / "precompile.py", self._output.name], check=True)
        for folder in Path(self._output.name).iterdir():
            build_data["force_include"][str(folder)] = f"riskmin/{folder.name}"
            build_data["pure_python"] = False
            # The code suits every version of Python.
            build_data["tag"] = f"py3-none-{re.sub(r'[-.]', '_', sysconfig.get_platform())}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._output.cleanup()

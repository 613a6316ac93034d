"""What `make test-versions` tests on: python .ci/versions.py newest-python | oldest-python | lower-bounds"""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def lower_bounds() -> str:
    """Constraints for pip that hold each dependency, optional ones included, at its least declared version."""
    requirements = list(PROJECT["dependencies"])
    for extra in PROJECT["optional-dependencies"].values():
        requirements += extra
    return "\n".join(re.sub(r"(\[.*\])?>=", "==", requirement) for requirement in requirements)


def interpreters() -> dict[tuple[int, int], Path]:
    """The working final releases of Python on the PATH and in pyenv's folder, by their major and minor version."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    paths = [Path(sys.executable), *sorted(pyenv.glob("versions/3.*/bin/python"))]
    for folder in os.get_exec_path():
        paths += [path for path in Path(folder).glob("python3.*") if re.fullmatch(r"python3\.\d+", path.name)]
    found: dict[tuple[int, int], Path] = {}
    for path in paths:
        answer = subprocess.run([path, "--version"], capture_output=True, text=True, check=False)
        if version := re.fullmatch(r"Python (\d+)\.(\d+)\.\d+\s*", answer.stdout):
            found.setdefault((int(version[1]), int(version[2])), path)
    return found


def newest_python() -> Path:
    found = interpreters()
    return found[max(found)]


def oldest_python() -> Path:
    major, minor = map(int, PROJECT["requires-python"].removeprefix(">=").split("."))
    found = interpreters()
    if (major, minor) not in found:
        sys.exit(f"Python {major}.{minor} was not found. Install it, or give its path as OLDEST_PYTHON.")
    return found[major, minor]


if __name__ == "__main__":
    commands = {"newest-python": newest_python, "oldest-python": oldest_python, "lower-bounds": lower_bounds}
    print(commands[sys.argv[1]]())

"""Running a program in a new interpreter."""

import os
import subprocess
import sys
import textwrap


def run(program, cwd=None, **environment):
    command = [sys.executable, "-c", textwrap.dedent(program)]
    environment = os.environ | environment
    result = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=240, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()

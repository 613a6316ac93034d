"""Helpers that run the `riskmin` command in this process, and check how it ends."""

import csv
import io
import json
import re
import shlex

import numpy as np
from typer.testing import CliRunner

from riskmin.cli._app import app


def run(line, stdin=None):
    return CliRunner().invoke(app, shlex.split(line), input=stdin, catch_exceptions=False)


def output(line, stdin=None, *, warns=None):
    """Return what a successful command prints. Its warnings must match `warns`, or by default be none."""
    result = run(line, stdin)
    assert result.exit_code == 0, result.stderr
    if warns is None:
        assert not result.stderr
    else:
        assert re.search(warns, result.stderr), result.stderr
    return result.stdout


def summary(line, stdin=None, **options):
    return json.loads(output(f"{line} --json", stdin, **options))


def rows(line, stdin=None, **options):
    return list(csv.DictReader(io.StringIO(output(line, stdin, **options), newline="")))


def predictions(line, stdin=None, **options):
    return np.array([float(row["prediction"]) for row in rows(line, stdin, **options)])


def refusal(line, stdin=None):
    """Return the one message of a command that fails."""
    result = run(line, stdin)
    messages = [text for text in result.stderr.splitlines() if not text.startswith("warning: ")]
    assert result.exit_code == 1, result.stderr
    assert len(messages) == 1, result.stderr
    assert messages[0].startswith("riskmin: ")
    assert "this is a bug" not in messages[0]
    return messages[0]

"""Running the command in this process."""

import csv
import io
import json
import re
import shlex

from typer.testing import CliRunner

from riskmin.cli import app


def run(line, stdin=None):
    return CliRunner().invoke(app, shlex.split(line), input=stdin, catch_exceptions=False)


def output(line, stdin=None, *, warns=None):
    """Of a command that succeeds, with no warning unless one is expected."""
    result = run(line, stdin)
    assert result.exit_code == 0, result.stderr
    assert re.search(warns, result.stderr) if warns is not None else not result.stderr, result.stderr
    return result.stdout


def summary(line, stdin=None, **options):
    return json.loads(output(f"{line} --json", stdin, **options))


def rows(line, stdin=None, **options):
    return list(csv.DictReader(io.StringIO(output(line, stdin, **options), newline="")))


def refusal(line, stdin=None):
    """The one message of a command that fails."""
    result = run(line, stdin)
    messages = [text for text in result.stderr.splitlines() if not text.startswith("warning: ")]
    assert (result.exit_code, len(messages)) == (1, 1), result.stderr
    assert messages[0].startswith("riskmin: ")
    assert "this is a bug" not in messages[0]
    return messages[0]

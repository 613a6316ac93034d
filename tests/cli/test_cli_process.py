"""The command as a process: start-up, signals, pipes, redirection and terminals."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest
from commands import output, refusal

from riskmin import cli
from riskmin.cli import _app
from riskmin.cli._output_files import check_outputs

COMMAND = [sys.executable, "-m", "riskmin"]
DATA = "x,y\n" + "".join(f"{k}.5,{k % 7}.25\n" for k in range(30))
posix = pytest.mark.skipif(os.name != "posix", reason="it needs signals and pseudo-terminals")


@pytest.fixture
def model(folder):
    output(f"fit {folder('data', DATA)} --target y --model linear -o model")


def assert_old_output_is_intact():
    assert Path("out").read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"data", "model", "out"}


def test_help_loads_no_numerical_library():
    text = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "fit", "--help"], capture_output=True, text=True
    )
    assert "--tune" in text.stdout
    assert not {"numpy", "numba", "sklearn", "polars"} & set(text.stderr.split())


def test_a_failure_leaves_the_old_output(model, folder):
    folder("out", "old")
    assert "line 32" in refusal("predict model - -o out", DATA + "1,2,3\n")
    assert_old_output_is_intact()


@pytest.mark.slow
@posix
@pytest.mark.parametrize(("number", "message"), [(signal.SIGINT, b"riskmin: interrupted.\n"), (signal.SIGTERM, b"")])
def test_a_signal_leaves_the_old_output(model, folder, number, message):
    folder("out", "old")
    line = [*COMMAND, "predict", "model", "-", "-o", "out"]
    pipes = dict.fromkeys(["stdin", "stderr"], subprocess.PIPE)
    # A shell's background jobs inherit an order to ignore Ctrl-C.
    with subprocess.Popen(line, **pipes, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while not list(Path().glob(".out.*")) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(number)
        _, stderr = process.communicate()
    assert stderr == message
    assert process.returncode == 128 + number
    assert_old_output_is_intact()


@pytest.mark.slow
@posix
def test_predictions_stream_and_a_closed_pipe_is_no_error(model):
    endless = "import itertools, sys; sys.stdout.writelines(itertools.chain(['x\\n'], itertools.repeat('1.5\\n')))"
    pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", endless], **pipes) as source:
        with subprocess.Popen([*COMMAND, "predict", "model", "-"], stdin=source.stdout, **pipes) as process:
            assert process.stdout.readline() == b"prediction\n"
            process.stdout.close()
            assert process.stderr.read() == b""
        source.kill()


@pytest.mark.slow
@posix
def test_progress_is_shown_on_a_terminal(model):
    controller, child_end = os.openpty()
    line = [*COMMAND, "fit", "data", "--target", "y", "--model", "linear"]
    shown = b""
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=child_end, env=os.environ | {"TERM": "xterm"}
    ) as process:
        os.close(child_end)
        with open(controller, "rb", buffering=0) as terminal:
            try:
                while chunk := terminal.read(4096):
                    shown += chunk
            except OSError:  # which is how Linux says that the other end has closed
                pass
        assert process.stdout.read().decode() == output("fit data --target y --model linear")
    assert b"Fitting, fold 5 of 5" in shown


def test_a_files_text_cannot_steer_the_terminal():
    text = output("fit - --target y --model linear", DATA.replace("x", "\x1b[2Jx"))
    assert "\x1b" not in text
    assert r"\x1b[2Jx" in text


@pytest.mark.parametrize(
    "line",
    ["predict model - -o data", "fit - --target y -o data", "fit - --target y --report data", "svm-train - data"],
)
def test_redirected_input_is_not_overwritten(folder, monkeypatch, capsys, line):
    with Path(folder("data", DATA)).open() as data:
        monkeypatch.setattr(sys, "stdin", data)
        with pytest.raises(SystemExit, match=r"^1$"):
            _app.app(line.split())
    assert "data is an input, and would be overwritten" in capsys.readouterr().err
    assert Path("data").read_bytes() == DATA.encode()


def test_standard_output_is_not_appended_to_an_input(folder, monkeypatch):
    with Path(folder("data", DATA)).open("a") as data:
        monkeypatch.setattr(sys, "stdout", data)
        with pytest.raises(ValueError, match="standard output goes to an input"):
            check_outputs(["-"], ["data"])


def test_arguments_are_not_expanded_on_windows(monkeypatch):
    given = {}
    monkeypatch.setattr(_app, "app", lambda **options: given.update(options))
    monkeypatch.setattr(cli, "gc", Mock())
    cli.main()
    assert given["windows_expand_args"] is False

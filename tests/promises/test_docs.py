"""The docs' scripts and commands run as they are written. Their `pycon` blocks are doctests."""

import re
import runpy
import subprocess
from pathlib import Path

import pytest
from commands import run
from distributed import Client, LocalCluster
from doc_examples import ROOT, blocks, write_files, write_tutorial_files

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCHEDULER = "tcp://scheduler:8786"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files()


@pytest.fixture
def scheduler():
    settings = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "scheduler_port": 0}
    with LocalCluster(n_workers=1, processes=False, worker_dashboard_address="127.0.0.1:0", **settings) as cluster:
        yield cluster.scheduler_address


def run_line(line):
    line = line.partition("  #")[0].strip()
    if line.startswith("make "):  # this test is a part of one, and the others take minutes
        subprocess.run(
            f"make --dry-run {line.removeprefix('make ')}", shell=True, cwd=ROOT, check=True, capture_output=True
        )
    elif not line.startswith(("pip install .", 'pip install ".')):  # which is how the tests came to run
        assert line.startswith("riskmin "), line
        command, _, target = line.removeprefix("riskmin ").partition(" > ")
        result = run(command)
        assert result.exit_code == 0, f"{line}\n{result.stderr}"
        if target:
            Path(target).write_text(result.stdout)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(kind in ("sh", "python") for kind, _ in blocks(page))],
    ids=lambda page: page.name,
)
@pytest.mark.usefixtures("files")
def test_a_page_runs_from_top_to_bottom(page, request):
    if page.name == "gpu.md":
        request.getfixturevalue("emulated_gpu")
    if page.name.startswith("tutorial"):
        write_tutorial_files()
    names = {}
    for kind, code in blocks(page):
        if SCHEDULER in code:
            code = code.replace(SCHEDULER, request.getfixturevalue("scheduler"))
        if kind == "sh":
            for line in code.splitlines():
                run_line(line)
        elif kind == "python":
            exec(code, names)
            for client in (each for each in names.values() if isinstance(each, Client)):
                client.close()


def test_every_block_is_of_a_kind_that_is_run():
    assert {kind for page in PAGES for kind, _ in blocks(page)} == {"pycon", "python", "sh", "json"}


def test_the_demo(capsys):
    runpy.run_path(str(ROOT / "examples" / "digits.py"))
    assert re.search(r"agree on (\d+) of \1 .*converged=True", capsys.readouterr().out, re.DOTALL)

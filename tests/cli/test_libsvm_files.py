"""The readers of LIBSVM's three kinds of file: known answers, and fuzzing against a plain reader."""

import gzip
import math
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
from commands import output, refusal, rows, run, summary
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from riskmin._base.svm_plans import EPSILON_SVR
from riskmin._runtime.csr import CsrRows
from riskmin.cli._datafiles import libsvm, streams
from riskmin.cli._datafiles.errors import FileError, FileReporter
from riskmin.cli._datafiles.libsvm_writer import format_rows
from riskmin.cli._libsvm.machine import LibsvmMachine

EFFORT = int(os.environ.get("RISKMIN_FUZZ", "1"))
CLEAN = "".join(f"{(-1) ** row} 1:{row % 2 * 5 + row / 10} 3:{row % 3}\n" for row in range(12))
FRAGMENTS = [
    *"0123456789:: \t\n\r.-+e#,",
    "nan",
    "inf",
    "1e999",
    "qid:",
    "2147483648",
    "9" * 30,
    "\0",
    "é",
    "SV",
    *"xy",
]


def parse(text):
    return libsvm.parse_block(streams.TextBlock(1, text), FileReporter("file"))


def reference_parse(text):
    """Return the rows as (label, {index: value}), or the number of the first bad line."""
    found = []
    for number, line in enumerate(text.split("\n"), 1):
        words = re.sub(r":[ \t]+", ":", line.partition("#")[0]).split()
        if not words:
            continue
        if len(words) > 1 and re.fullmatch(r"qid:\d+", words[1]):
            del words[1]
        try:
            label = float(words[0])
            pairs = [word.split(":") for word in words[1:]]
            indices = [int(index) for index, _ in pairs]
            values = [float(value) for _, value in pairs]
        except ValueError:
            return number
        if not all(map(math.isfinite, [label, *values])) or indices != sorted(set(indices)):
            return number
        if not all(0 <= index < 2**31 for index in indices):
            return number
        found.append((label, dict(zip(indices, values, strict=True))))
    return found


def mutate(text, rng):
    for _ in range(rng.randint(1, 3)):
        position = rng.randrange(len(text) + 1)
        text = text[:position] + rng.choice(["", *FRAGMENTS]) + text[position + rng.choice([0, 0, 1, 1, 2, 9, 500]) :]
    return text


def test_the_index_is_the_column_whatever_the_first_is(folder):
    folder("train", "1 0:5 1:7\n-1 0:5 1:1\n1 0:1 1:8\n-1 0:1 1:2\n" * 3)
    folder("test", "1 1:7\n-1 1:1\n")
    output("svm-train -t 0 train model")
    assert "100%" in output("svm-predict test model out")
    assert summary("fit train --model linear --test test -o saved")["scores"]["accuracy"] == 1
    assert [row["prediction"] for row in rows("predict saved test")] == ["1", "-1"]
    unlabelled = rows("predict saved -", "1:7\n1:1 9:4\n", warns="line 2: .*indices 0 to 1, so 9")
    assert unlabelled == rows("predict saved test")


@pytest.mark.slow
@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN + "\n",
        CLEAN.strip(),
        "# about\n\n" + CLEAN.replace("\n", " # café 4:4\n"),
        CLEAN.replace(" 1:", " qid:3 1:"),
        CLEAN.replace(" ", " \t").replace("\n1", "\n +1.0"),
        CLEAN.replace(" 3:0", ""),
        CLEAN.encode("utf-16"),
        CLEAN.replace(":", ": "),
        CLEAN.replace("3:", "3:\t "),
        gzip.compress(CLEAN.encode()),
    ],
    ids=["mark", "crlf", "blank", "unended", "comments", "qid", "spaces", "zeros", "utf-16", "colons", "tabs", "gzip"],
)
def test_other_spellings_give_the_same_model(folder, content):
    output(f"svm-train {folder('clean', CLEAN)}")
    output(f"svm-train {folder('other', content)}")
    assert Path("other.model").read_text() == Path("clean.model").read_text()
    assert (
        summary("fit - --param probability=false", content)["certificate"]
        == summary("fit clean --param probability=false")["certificate"]
    )


def test_a_subnormal_value_is_read():
    assert parse("1 1:1e-320\n").X.data.tolist() == [1e-320]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["fit", "svm-train", "svm-scale"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 1:nan", "'1:nan' is not a finite"),
        ("1 1:1e999", "'1:1e999' is not a finite"),
        ("1 2:1 2:3", "index 2 is repeated"),
        ("1 2:1 1:3", "index 1 comes after 2"),
        ("1 1:", "'1:' is not a finite"),
        ("1 1:2:3", "'1:2:3'"),
        ("1 7", "'7' is not index:value"),
        ("1 -1:2", "'-1:2' is not index:value"),
        ("1 2147483648:1", "above the limit, 2,147,483,647"),
        ("1:2 2:3", "label is missing"),
        ("yes 1:2", "label 'yes'"),
        ("1,2 1:2", "one label a line"),
    ],
)
def test_a_fault_is_refused_with_its_line(folder, command, line, cause):
    message = refusal(f"{command} {folder('data', CLEAN + line + chr(10) + 'later fault')}")
    assert re.match(f"riskmin: data, line 13: .*{cause}", message)


def test_labels_that_are_fractions(folder):
    folder("data", re.sub("(?m)^1 ", "0.8 ", CLEAN).replace("-1 ", "0.2 "))
    assert "line 1: the label 0.8 cannot be a class" in refusal("svm-train data")
    assert summary("fit data -o model")["classes"] == ["0.2", "0.8"]
    assert [row["prediction"] for row in rows("predict model data")] == ["0.8", "0.2"] * 6
    assert summary("evaluate model data")["accuracy"] == 1


def test_the_largest_index_takes_no_room(folder):
    folder("data", CLEAN.replace(" 3:", " 2147483647:"))
    output("svm-train -g 1 data")
    assert "100%" in output("svm-predict data data.model out")
    assert " 2147483647:-1\n" in output("svm-scale data")
    output("fit data -o model")
    assert summary("evaluate model data")["accuracy"] == 1


def test_lines_are_counted_across_blocks(folder, monkeypatch):
    whole = output("svm-scale -", CLEAN)
    monkeypatch.setattr(streams, "_BLOCK_BYTES", 7)
    assert output("svm-scale -", CLEAN.replace("\n", "\r\n").encode("utf-16")) == whole
    assert "line 13:" in refusal("svm-scale -", CLEAN.replace("\n", "\r\n") + "1 x")


FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(FLOATS, st.lists(FLOATS, min_size=3, max_size=3)), min_size=1, max_size=5))
def test_what_is_written_is_read_back_exactly(content):
    labels, X = (np.array(column) for column in zip(*content, strict=True))
    stored = sparse.csr_array(X)
    parsed = parse(format_rows(labels[:, None], CsrRows(stored.indptr, stored.indices, stored.data, X.shape)).decode())
    assert reference_parse(format_rows(parsed.leading, parsed.X).decode()) == [
        (label, {index: value for index, value in enumerate(row) if value}) for label, row in content
    ]


@pytest.mark.slow
def test_fuzzed_data_is_read_as_a_plain_reader_reads_it():
    rng = random.Random(0)
    n_refused = 0
    for _ in range(600 * EFFORT):
        text = mutate("1 1:2.5 4:-1e-3\n-1 qid:2 0:1 7:0 # note\n\n+2.5\n3 12:1 13:.5\n", rng)
        expected = reference_parse(text)
        if isinstance(expected, int):
            n_refused += 1
            with pytest.raises(FileError, match=f"^file, line {expected}: "):
                parse(text)
        else:
            labels, X, _ = parse(text)
            starts = X.indptr
            pairs = list(zip(X.indices.tolist(), X.data.tolist(), strict=True))
            assert [(label, dict(pairs[starts[k] : starts[k + 1]])) for k, (label,) in enumerate(labels)] == expected
    assert 100 < n_refused / EFFORT < 550


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "use"),
    [
        ("svm-train -b 1 data made", "svm-predict -b 1 data changed out"),
        ("svm-train -s 4 -t 1 data made", "svm-predict data changed out"),
        ("svm-train -s 2 -t 4 gram made", "svm-predict gram changed out"),
        ("svm-scale -y 0 1 -s made data", "svm-scale -r changed data"),
    ],
)
def test_a_fuzzed_model_or_range_file_is_used_or_refused(folder, make, use):
    folder("data", CLEAN + "5 1:9 2:1\n5 2:2\n")
    folder("gram", "1 0:1 1:2 2:1 3:0\n1 0:2 1:1 2:2 3:1\n1 0:3 1:0 2:1 3:2\n")
    output(make)
    rng = random.Random(1)
    original = Path("made").read_text()
    statuses = set()
    for _ in range(100 * EFFORT):
        folder("changed", mutate(original, rng))
        result = run(use)
        statuses.add(result.exit_code)
        if result.exit_code:
            assert re.fullmatch(r"(warning: .*\n)*riskmin: (changed|data|gram)\b.*\n", result.stderr)
        else:
            assert not re.search("nan|inf", result.stdout if "scale" in use else Path("out").read_text())
    assert statuses == {0, 1}


DIGITS = st.text("0123456789", max_size=25)


@given(st.sampled_from(["", "+", "-"]), DIGITS, DIGITS, st.none() | st.integers(-30, 30) | st.integers(-350, 280))
def test_numbers_are_rounded_as_python_rounds_them(sign, whole, fraction, exponent):
    word = f"{sign}{whole}.{fraction or '0'}" + ("" if exponent is None else f"E{exponent}")
    rows = parse(f"{word} 1:0.5 2:{word} 3:9007199254740993")
    assert [*rows.labels, *rows.X.data] == [float(word), 0.5, float(word), 2.0**53]


def test_a_held_out_score_that_overflows_is_refused():
    parameters = {"kernel": "poly", "degree": 3, "gamma": 1.0, "coef0": 1.0, "C": 1.0, "epsilon": 0.1}
    machine = LibsvmMachine(EPSILON_SVR, parameters | {"tol": 1e-3, "shrinking": True, "cache_size": 200})
    machine.fit(np.arange(4.0)[:, None], np.arange(4.0) ** 2, is_classifier=False)
    with pytest.raises(ValueError, match="The scores overflow"):
        machine.from_scores(np.array([[1e200]]), np.ravel)

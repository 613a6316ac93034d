"""The workbooks that `predict` writes, read back by openpyxl."""

import csv
from pathlib import Path

import openpyxl
import pytest
from commands import output, refusal, rows
from sample_table import write_table

pytestmark = pytest.mark.slow

TEXTS = [
    "=1+1",
    "+44 20 7946 0000",
    "-x",
    "@home",
    "'quoted",
    "007",
    "1.10",
    "1e5",
    "12345678901234567890",
    "TRUE",
    "1-2",
    "#N/A",
    "<r>a</r>",
    "<r><t>&</t></r>",
    "http://example.com/",
    "two\nlines",
    "Ünïcode 漢字",
]


@pytest.fixture(autouse=True)
def model(folder):
    output(f"fit {write_table('values')} --target y --model linear -o model")


def write_notes(notes, name="note"):
    with Path("new.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([[name, "big", "small", "colour"], *([note, 5e4, 0.01, "red"] for note in notes)])


def columns(line):
    output(f"{line} -o out.xlsx")
    return {cells[0].value: cells[1:] for cells in openpyxl.load_workbook("out.xlsx").active.columns}


def test_text_stays_text_with_no_apostrophe_added():
    write_notes(TEXTS, "=SUM(A1)")
    notes = columns("predict model new.csv --keep-all")["=SUM(A1)"]
    assert [cell.value for cell in notes] == TEXTS
    assert {(cell.data_type, cell.hyperlink, cell.quotePrefix) for cell in notes} == {("s", None, False)}


@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        (["1", "-20", "0.5", ""], [1, -20, 0.5, None]),
        (["1", "007"], ["1", "007"]),
        (["1", "1234567890123456"], ["1", "1234567890123456"]),
    ],
)
def test_a_kept_column_is_numbers_only_if_that_loses_nothing(notes, expected):
    write_notes(notes)
    assert [cell.value for cell in columns("predict model new.csv --keep note")["note"]] == expected


def test_a_workbook_has_the_numbers_of_the_csv_and_is_read_back():
    line = "predict model data.csv --keep-all --interval --explain"
    found, expected = columns(line), rows(line)
    assert list(found) == list(expected[0])
    for name in ("big", "y", "prediction", "lower", "contribution_colour"):
        assert [cell.value for cell in found[name]] == pytest.approx([float(row[name]) for row in expected], rel=1e-15)
    assert output("predict model out.xlsx") == output("predict model data.csv")


def test_a_cell_too_long_for_a_sheet_is_refused_and_the_old_file_stays():
    Path("out.xlsx").write_text("old")
    write_notes(["x" * 40_000])
    assert "32,767 characters" in refusal("predict model new.csv --keep-all -o out.xlsx")
    assert Path("out.xlsx").read_text() == "old"


def test_decimal_commas_are_numbers_and_flags_stay_words(folder):
    lines = "".join(f"{row},5;{'TRUE' if row % 3 else 'FALSE'};{row},25;{2 * row},75\n" for row in range(30))
    folder("data.csv", f"x;paid;cost;y\n{lines}")
    output("fit data.csv --target y --ignore cost --model linear -o model")
    first_row = [cells[0].value for cells in columns("predict model data.csv --keep-all").values()]
    assert first_row[:4] == [0.5, "FALSE", 0.25, 0.75]

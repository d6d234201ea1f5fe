import csv
import io
import json
from pathlib import PurePosixPath

import numpy as np

from unstill.report.tables import print_rows

ROWS = [
    {"name": '=cmd|"x"', "score": np.float32(-0.5), "box": np.array([1, 2]), "clip": PurePosixPath("a/b")},
    {"name": "[bold]b[/]\x1b[2J", "score": float("nan"), "box": None, "clip": None},
]
COLUMNS = list(ROWS[0])


def test_json_and_json_lines_hold_the_same_plain_values(capsys):
    print_rows(ROWS, COLUMNS, "json")
    document = json.loads(capsys.readouterr().out)
    print_rows(iter(ROWS), COLUMNS, "jsonl")
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == document
    assert document[0] == {"name": '=cmd|"x"', "score": -0.5, "box": [1, 2], "clip": "a/b"}
    assert document[1]["score"] is None


def test_csv_holds_no_formula_but_keeps_negative_numbers(capsys):
    print_rows(ROWS, COLUMNS, "csv")
    assert list(csv.reader(io.StringIO(capsys.readouterr().out)))[:2] == [COLUMNS, ['\'=cmd|"x"', "-0.5", "1 2", "a/b"]]


def test_a_table_shows_markup_and_control_characters_as_text(capsys):
    print_rows(ROWS, COLUMNS, styles={"score": "{:.0%}".format})
    _, first, second = capsys.readouterr().out.splitlines()
    assert first.split() == ['=cmd|"x"', "-50%", "1", "2", "a/b"]
    assert second == r"[bold]b[/]\x1b[2J"

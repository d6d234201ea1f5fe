import contextlib
import random

import pytest

from unstill import InputError
from unstill.core.csv_reader import has_columns, read_csv_table

CLEAN = "file,start,x\n=a.mp4,1.5,1234.25\nb c.mp4,62,-3\n"


def read_columns(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "t.csv").write_bytes(text.encode(encoding))
    table = read_csv_table(path, {"file": ["video"], "start": []}, {"x": [], "absent": []})
    assert "absent" not in table
    return table.get_texts("file"), table.parse_times("start").tolist(), table.parse_numbers("x").tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN + "Total,63.5,1231.25\n",
        "sep=;\nFile;Start;X\n'=a.mp4;1,5;1.234,25\nb c.mp4;62;-3\n",
        'My labels, March\n,,,\nx,note,Start (s),VIDEO\n"1,234.25",,0:01.5,=a.mp4'
        '\n\n,,,\n-3,"two\nlines",1:02,b c.mp4,,\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read_columns(tmp_path, text) == (["=a.mp4", "b c.mp4"], [1.5, 62], [1234.25, -3])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("file,x\na,1\n", "no column named start"),
        ("file,start,x,X\na,1,2,3\n", "two columns"),
        ("file,start,x\n\na,1,tall\n", "line 3: column x should hold a number, not 'tall'"),
        ("file,start,x\na,1,nan\n", "line 2"),
        ("file,start,x\na,soon,1\n", "line 2: in column start, 'soon' is not a time"),
        ("file,start,x\na,1,5,2\n", "line 2: 4 cells"),
        ("file;start;x\na;1;1,234\n", "decimals or thousands"),
    ],
)
def test_error_names_the_cause_and_the_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_columns(tmp_path, text)


def test_has_columns_reads_only_the_header(tmp_path):
    (path := tmp_path / "table.csv").write_text("Title\nVideo;Start\n1;2;3;4\n")
    assert has_columns(path, {"file": ["video"], "start": []})
    assert not has_columns(path, {"end": []})
    assert not has_columns(tmp_path / "missing.csv", {"start": []})


def test_another_encoding_is_refused_with_the_fix(tmp_path):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read_columns(tmp_path, CLEAN, "utf-16")


def test_random_edits_give_a_table_or_input_error(tmp_path):
    rng = random.Random(0)
    for _ in range(600):
        text = list(CLEAN)
        for _ in range(3):
            text.insert(rng.randrange(13, len(text)), rng.choice(",;.\"'\n\r\0 :-e9"))
        with contextlib.suppress(InputError):
            assert len(set(map(len, read_columns(tmp_path, "".join(text))))) == 1

import numpy as np
import pytest

from unstill.core.errors import InputError
from unstill.tracking.track_io import read_tracks, write_csv

HEADER = "frame,time,id,x,y,width,height,area,vx,vy,state\n"
ROW = "10,1.000,1,5.0,39.5,20.0,22.0,399,71.0,-3.0,2\n"
VALUES = (10, 1, 1, 5, 39.5, 20, 22, 399, 71, -3, 2)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + ROW,
        HEADER.replace("\n", ",x_m,label\n") + ROW.replace("\n", ",,person\n"),
        (HEADER + ROW).replace(",", ";").replace(".", ","),
        "Mouse 3\n\n" + HEADER.upper() + ROW,
    ],
)
def test_every_column_is_read(tmp_path, text):
    (path := tmp_path / "tracks.csv").write_text(text)
    assert read_tracks(path).rows.tolist() == [VALUES]


def test_missing_optional_columns_are_zero(tmp_path):
    (path := tmp_path / "tracks.csv").write_text("frame,time,id,x,y,w,h,vx\n10,1,1,5,39.5,20,22,\n")
    assert read_tracks(path).rows.tolist() == [(*VALUES[:7], 0, 0, 0, 0)]


@pytest.mark.parametrize(("row", "message"), [(ROW[:-2] + "7\n", "state"), (ROW.replace("399", "big"), "line 2")])
def test_an_invalid_value_is_reported(tmp_path, row, message):
    (path := tmp_path / "tracks.csv").write_text(HEADER + row)
    with pytest.raises(InputError, match=message):
        read_tracks(path)


def test_extra_columns_are_appended(tmp_path):
    (path := tmp_path / "tracks.csv").write_text(HEADER + ROW)
    write_csv(
        read_tracks(path), path, {"x_m": np.array([np.nan]), "y_m": np.array([1.5]), "label": np.array(["person"])}
    )
    assert path.read_text() == HEADER.replace("\n", ",x_m,y_m,label\n") + ROW.replace("\n", ",,1.500,person\n")

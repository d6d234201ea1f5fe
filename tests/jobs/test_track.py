import csv
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unstill
from tests.classification.conftest import colour_detector  # noqa: F401
from tests.classification.fake_detector import COLOURS
from tests.commands import run_command
from tests.encoding import encode_video
from tests.synthetic_frames import add_noise, draw_block, generate_texture


def write_clip(path, moving=True, **options):
    """From 1 s on, a pale block crosses to the right at 50 px a second and a dark one to the left."""
    scene, rng, frames = generate_texture(120, 160), np.random.default_rng(0), []
    for index in range(125):
        image = scene
        if moving:
            image, _ = draw_block(image, 2 * (index - 25) - 16, 20, 16, 30, (230, 200, 60))
            image, _ = draw_block(image, 160 - 2 * (index - 25), 70, 16, 30, (20, 30, 120))
        frames.append(add_noise(image, rng))
    encode_video(path, frames, **options)
    return path


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("track") / "two.mp4")


def test_tracks_match_the_objects_and_load_into_pandas(clip):
    table = pd.DataFrame(unstill.track(clip, model="plate").tracks.rows)
    assert table.id.nunique() == 2
    upper_track = table[(table.y < 45) & table.frame.between(40, 100)]
    assert len(upper_track) == 61
    assert np.allclose(upper_track.x, 2 * (upper_track.frame - 25) - 16, atol=3)
    assert np.allclose(upper_track.time, upper_track.frame / 25)


def test_the_command_writes_every_output(clip, tmp_path):
    names = {
        "-o": "t.csv",
        "--mot": "t.txt",
        "--summary": "s.csv",
        "--counts": "c.csv",
        "--plot": "p.png",
        "--overlay": "o.mp4",
    }
    outputs = [argument for option, name in names.items() for argument in (option, tmp_path / name)]
    geometry = "--line", "=cmd=80,0 80,120", "--zone", "top=30,0 130,60"
    status, out, _ = run_command("track", clip, *outputs, *geometry, "--format", "json")
    result = json.loads(out)
    assert (status, result["frames"], result["counts"]) == (0, 125, {"=cmd": {"left": 1, "right": 1}})
    assert sorted(track["zones"]["top"] for track in result["tracks"]) == pytest.approx([0, 2], abs=0.1)
    assert (tmp_path / "t.csv").read_text().startswith("frame,time,id,x,y,width,height,")
    csv_rows, mot_rows = (
        np.loadtxt(tmp_path / name, delimiter=",", skiprows=int(name == "t.csv")) for name in ("t.csv", "t.txt")
    )
    assert np.allclose(mot_rows[:, :6] - csv_rows[:, [0, 2, 3, 4, 5, 6]], (1, 0, 1, 1, 0, 0), atol=0.11)
    assert (tmp_path / "c.csv").read_text().splitlines()[1:] == ["'=cmd,left,1", "'=cmd,right,1"]
    summary = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert [float(row["speed"]) for row in summary] == pytest.approx([46, 46], abs=4)  # slower while cut by the border
    with Image.open(tmp_path / "p.png") as plot:
        assert plot.width > 1000
    overlay_frames, source_frames = (
        [frame.rgb.astype(int) for frame in unstill.Video(path)] for path in (tmp_path / "o.mp4", clip)
    )
    assert len(overlay_frames) == 125
    assert (
        np.sum(abs(overlay_frames[55] - source_frames[55])[65:, 90:] > 40)
        > 100
        > np.sum(abs(overlay_frames[10] - source_frames[10])[65:, 90:] > 40)
    )


def test_settings_give_zones_exclusions_and_lines(clip, tmp_path):
    settings = 'lines = ["mid=80,0 80,120"]\n[[exclude]]\npolygon = [[0, 60], [160, 120]]\n'
    (tmp_path / "s.toml").write_text(settings + '[[zones]]\nname = "all"\npolygon = [[0, 0], [160, 120]]\n')
    result = json.loads(run_command("track", clip, "--config", tmp_path / "s.toml", "--format", "json").out)
    assert result["counts"] == {"mid": {"left": 0, "right": 1}}
    assert [list(track["zones"]) for track in result["tracks"]] == [["all"]]


def test_zone_min_area_overrides_the_global_minimum(clip):
    (track,) = unstill.track(clip, min_area=2000, zones=["far=0,0 160,60:min_area=100"]).tracks.by_track()
    assert track.rows["y"].max() < 30


def test_static_video_gives_valid_empty_files(tmp_path):
    static_video = write_clip(tmp_path / "still.mp4", moving=False)
    status, out, _ = run_command(
        "track",
        static_video,
        "-o",
        tmp_path / "t.csv",
        "--plot",
        tmp_path / "p.svg",
        "--report",
        tmp_path / "r.html",
        "--format",
        "json",
    )
    assert (status, json.loads(out)["tracks"]) == (0, [])
    assert len(pd.read_csv(tmp_path / "t.csv")) == len(unstill.read_tracks(tmp_path / "t.csv")) == 0


def test_truncated_file_gives_its_tracks_and_status_1(tmp_path):
    data = write_clip(tmp_path / "whole.mkv", g=10).read_bytes()
    (tmp_path / "cut.mkv").write_bytes(data[: len(data) * 6 // 10])
    status, _, err = run_command("track", tmp_path / "cut.mkv", "-o", tmp_path / "t.csv")
    assert (status, "damaged" in err, pd.read_csv(tmp_path / "t.csv").id.nunique()) == (1, True, 2)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--line", "gate=0,0 900,0"], 2, "'gate' has the point 900,0 outside"),
        (["--plot", "{}/p.docx"], 2, "p.docx"),
        (["--mot", "{}/t.csv"], 2, "both"),
        (["--summary", "{}/s.mp4"], 2, "--overlay"),
        (["--min-area", "-4"], 2, "min_area"),
        (["--summary", "{}/s.json"], 2, "--format json"),
        (["--start", "60"], 1, "no frames"),
    ],
)
def test_errors_name_the_cause_and_write_nothing(clip, tmp_path, options, status, message):
    outcome = run_command(
        "track", clip, "-o", tmp_path / "t.csv", *(argument.replace("{}", str(tmp_path)) for argument in options)
    )
    assert (outcome.status, message in outcome.err, list(tmp_path.iterdir())) == (status, True, [])


def test_the_input_is_never_replaced(clip):
    with pytest.raises(unstill.UsageError, match="would replace"):
        unstill.track(clip, overlay=clip)


def test_detected_labels_reach_every_table(tmp_path, colour_detector):  # noqa: F811
    frames = np.full((50, 120, 160, 3), 110, np.uint8)
    for index in range(5, 50):
        frames[index, 15:50, 3 * index : 3 * index + 18] = COLOURS["person"]
        frames[index, 75:100, max(140 - 3 * index, 0) : 170 - 3 * index] = COLOURS["truck"]
    paths = {name: tmp_path / f"{name}.csv" for name in ("output", "summary", "counts", "crossings")}
    video = encode_video(tmp_path / "street.mp4", frames, fps=10)
    result = unstill.track(
        video, model="plate", detect=True, lines=["80,0 80,120"], report=tmp_path / "r.html", **paths
    )
    assert {crossing.direction: crossing.label for crossing in result.crossings} == {
        "right": "person",
        "left": "vehicle",
    }
    assert {labelled.label for labelled in result.objects.values()} == {"person", "vehicle"}
    assert [set(pd.read_csv(path).label) for path in paths.values()] == [{"person", "vehicle"}] * 4
    assert (tmp_path / "r.html").read_text("utf-8").count(">vehicle</text>") == 2

"""The measurement options and outputs, through `measure`, which shares them with `track`."""

import json
import tomllib
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unstill
from tests.analytics.trajectories import concatenate_tracks, make_track
from tests.browser import count_broken_images, open_page
from tests.commands import run_command
from tests.encoding import encode_video
from tests.synthetic_frames import generate_texture
from unstill.tracking.track_io import write_csv

SETTINGS = """
lines = ["gate=150,0 150,200"]
calibration = "0,0 200,0 = 10 m"
speed_unit = "km/h"
interval = "5s"
min_immobility = 1
[[zones]]
name = "nest"
circle = [250, 50, 32]
"""
MEASURE = "measure", "tracks.csv", "--video", "video.mp4"
NAME_WITH_MARKUP = '</script><img src=x onerror="alert(1)"> $x$ entr\udce9e'


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Track 1 moves right at 50 px/s and rests in the nest; track 2 moves left at 100 px/s."""
    monkeypatch.chdir(tmp_path)
    encode_video("video.mp4", [generate_texture(200, 400).astype(np.uint8)] * 100, fps=10)
    first, second = (
        make_track([*range(50, 250, 5), *[250] * 60], 50),
        make_track(range(350, 50, -10), 150, id=2, start=6),
    )
    write_csv(concatenate_tracks(first, second), "tracks.csv")
    (tmp_path / "scene.toml").write_text(SETTINGS)


def test_csv_outputs_are_in_real_units_and_can_be_rewritten():
    names = "output", "summary", "counts", "crossings", "visits", "bouts"
    arguments = [word for name in names for word in (f"--{name}", f"{name}.csv")]
    for _ in range(2):
        assert run_command(*MEASURE, "--config", "scene.toml", *arguments).status == 0
    output, summary, counts, crossings, visits, bouts = (pd.read_csv(f"{name}.csv") for name in names)
    assert output[["x_m", "y_m", "speed_km_per_h"]].iloc[10].tolist() == [5, 2.5, 9]
    assert summary[["distance_m", "entries to nest", "immobile"]].values.tolist() == [[10, 1, 5.9], [14.5, 0, 0]]
    assert counts.query("count > 0")[["direction", "start", "mean_speed_km_per_h"]].values.tolist() == [
        ["right", 0, 9],
        ["left", 5, 18],
    ]
    assert crossings.values.tolist() == [[2, 1, "gate", "right", 9], [8, 2, "gate", "left", 18]]
    assert visits.values.tolist() == [["nest", 1, 3.35, 9.9, 6.55]]
    assert bouts.values.tolist() == [[1, 4, 9.9, 5.9]]


def test_printed_results_state_their_units():
    assert "distance (m)  speed (km/h)" in run_command(*MEASURE, "--config", "scene.toml").out
    document = json.loads(run_command(*MEASURE, "--config", "scene.toml", "--format", "json").out)
    assert document["units"] == {"length": "m", "speed": "km/h"}
    assert document["zones"][0]["latency"] == pytest.approx(3.35)


def test_label_column_splits_counts_and_stays_text():
    table = pd.read_csv("tracks.csv")
    table.assign(label=table.id.map({1: "nanday, =1"})).to_csv("tracks.csv", index=False)
    assert run_command(*MEASURE, "--line", "150,0 150,200", "--counts", "counts.csv", "-o", "copy.csv").status == 0
    counts = pd.read_csv("counts.csv").query("count > 0")
    assert counts[["direction", "label"]].values.tolist() == [["left", "unknown"], ["right", "nanday, =1"]]
    assert pd.read_csv("copy.csv").groupby("id").label.first().tolist() == ["nanday, =1", "unknown"]


def test_exclusion_drops_only_tracks_that_never_leave_it():
    result = unstill.measure("tracks.csv", video="video.mp4", exclude=["0,100 400,200", "200,0 400,100"])
    assert [track.id for track in result.summaries] == [1]


def test_non_square_pixels_correct_the_calibration_and_the_plot():
    def set_pixel_aspect(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(1, 2)

    encode_video("video.mp4", [generate_texture(200, 400).astype(np.uint8)] * 100, fps=10, prepare=set_pixel_aspect)
    result = unstill.measure("tracks.csv", video="video.mp4", calibration="0,0 0,200 = 10 m", heatmap="heatmap.png")
    assert result.summaries[0].distance == pytest.approx(5)
    with Image.open("heatmap.png") as image:
        assert image.width / image.height == pytest.approx(1, abs=0.1)


def test_undecodable_names_are_drawn_in_every_output():
    geometry = "--zone", "entr\udce9e=0,0 90,90", "--line", "\udcff=150,0 150,200", "--end", 3
    outputs = "--plot", "p.svg", "--heatmap", "h.jpg", "--report", "r.html", "--overlay", "o.mp4", "--summary", "s.csv"
    assert run_command(*MEASURE, *geometry, *outputs).status == 0
    assert r"in entr\udce9e" in pd.read_csv("s.csv")
    assert len(list(unstill.Video("o.mp4"))) == 30


@pytest.mark.parametrize(
    ("frame_count", "fps", "status", "message"),
    [(30, 10, 2, "video.mp4 ends at 00:00:03"), (600, 10, 0, "cover only"), (250, 25, 0, "10 frames a second")],
)
def test_mismatched_video_is_reported(frame_count, fps, status, message):
    encode_video("video.mp4", np.zeros((frame_count, 200, 400, 3), np.uint8), fps=fps)
    outcome = run_command(*MEASURE)
    assert (outcome.status, message in outcome.err) == (status, True), outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--speed-unit", "mph"], "needs a calibration"),
        (["--calibration", "0,0 900,0 = 1 m"], "outside the 400x200 frame"),
        (["--interval", "0"], "interval must be above 0"),
        (["--immobility-speed", "-1"], "immobility_speed must be above 0"),
        (["--report", "report.pdf"], "must end in .html"),
        (["-o", "report.html"], "--report for a page"),
        (["-o", "tracks.csv"], "would replace the input"),
        (["--start", "60"], "has no frames"),
    ],
)
def test_usage_errors_name_the_cause(arguments, message):
    outcome = run_command(*MEASURE, *arguments)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def draw_shape(page, tool, points, **fields):
    page.select_option("[name=tool]", tool)
    bounds = page.locator(".drawing").bounding_box()
    for x, y in points:
        page.click(".drawing", position={"x": x / 400 * bounds["width"], "y": y / 200 * bounds["height"]})
    for name, value in fields.items():
        page.fill(f"[name={name}]", value)
    page.click("[name=add]")


@pytest.mark.slow
@pytest.mark.parametrize("width", [320, 1280])
def test_geometry_drawn_on_the_report_is_accepted_as_settings(width):
    assert run_command(*MEASURE, "--report", "report.html").status == 0
    with open_page("report.html", width=width) as page:
        draw_shape(page, "line", [(150, 10), (150, 190)], title='a="b"')
        draw_shape(page, "circle", [(250, 50), (282, 50)], title="nest")
        draw_shape(page, "zone", [(10, 10), (90, 10), (50, 90)])
        draw_shape(page, "exclusion", [(380, 5), (395, 30)])
        draw_shape(page, "length", [(20, 100), (220, 100)], firstSide="99")
        draw_shape(page, "ground", [(50, 20), (350, 20), (350, 180), (50, 180)], firstSide="15", secondSide="8")
        page.click("[aria-label='Remove zone']")
        with page.expect_download() as download:
            page.click(".save")
        download.value.save_as("drawn.toml")
        assert page.evaluate("document.documentElement.scrollWidth") == width
    result = json.loads(run_command(*MEASURE, "--config", "drawn.toml", "--format", "json").out)
    assert result["counts"] == {'a="b"': {"left": 1, "right": 1}}
    assert [(zone["zone"], zone["entries"]) for zone in result["zones"]] == [("nest", 1)]
    assert [crossing["speed"] for crossing in result["crossings"]] == pytest.approx([2.5, 5], rel=0.02)


@pytest.mark.slow
def test_report_shows_the_measurements_and_reproduces_its_geometry():
    zones = [unstill.Zone(NAME_WITH_MARKUP, circle=(250, 50, 32))]
    options = {"lines": ["gate=150,0 150,200"], "calibration": "0,0 200,0 = 10 m"}
    unstill.measure("tracks.csv", video="video.mp4", report="report.html", zones=zones, interval=5, **options)
    with open_page("report.html", look="dark", width=360) as page:
        assert page.locator("#counts tbody td").all_inner_texts()[:4] == ["gate", "left", "1", "5.00"]
        assert page.locator("#zones tbody td").first.text_content() == zones[0].name
        assert [page.locator(part).count() for part in ("#paths path", ".chart svg", "#intervals tbody tr")] == [
            2,
            5,
            4,
        ]
        assert not page.is_visible("#heatmap")
        page.check("#show-heatmap")
        assert page.is_visible("#heatmap")
        assert count_broken_images(page) == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        settings = tomllib.loads(page.input_value("[name=settings]"))
    assert settings == options | {"zones": [{"name": zones[0].name, "circle": [250, 50, 32]}]}

import json

import numpy as np
import pandas as pd
import pytest

import unstill
from tests.analytics.crossroads import ANOMALIES, compute_purity, generate_crossroads
from tests.browser import open_page
from tests.commands import run_command
from tests.encoding import encode_video
from tests.synthetic_frames import add_noise, generate_texture
from unstill.analytics.activities.codebook import compute_co_occurrence, compute_histograms
from unstill.analytics.activities.tree import fit_two_class_mixture
from unstill.tracking.track_io import write_csv


@pytest.fixture
def tracks_csv(tmp_path):
    write_csv(generate_crossroads(60)[0], tmp_path / "tracks.csv")
    return tmp_path / "tracks.csv"


@pytest.mark.parametrize("seed", range(100, 104))
def test_classes_match_routes_and_anomalies_rank_first(seed):
    tracks, routes = generate_crossroads(200, list(ANOMALIES)[3 * (seed % 2) :][:3], seed)
    result = unstill.activities(tracks)
    assert len(result.classes) == 4
    assert compute_purity(result.rows["class"], routes) >= 0.95
    assert {198, 199, 200} <= set(result.rows["id"][result.ranking[:5]].tolist())


def test_one_route_is_one_class():
    tracks, routes = generate_crossroads(300, anomalies=())
    result = unstill.activities(pd.DataFrame(tracks.rows[routes[tracks.ids - 1] == 3]))
    assert (len(result.classes), result.tree) == (1, 1)


def test_stationary_tracks_score_zero():
    frames, ids = np.divmod(np.arange(40), 10)
    stationary = pd.DataFrame({"frame": frames, "time": frames, "id": ids, "x": 5, "y": 5, "width": 0, "height": 0})
    assert np.allclose(unstill.activities(stationary).rows["unusualness"], 0)


def test_mixture_fit_recovers_known_priors():
    rng = np.random.default_rng(0)
    codes = np.vstack([rng.integers(0, 12, (700, 24)), rng.integers(8, 20, (300, 24))])
    priors, _ = fit_two_class_mixture(compute_co_occurrence(compute_histograms(codes)), rng)
    assert sorted(priors) == pytest.approx([0.3, 0.7], abs=0.01)


def test_spreadsheet_export_gives_the_same_result(tracks_csv):
    original = pd.read_csv(tracks_csv)
    reformatted = original[["id", "time", "frame", "x", "y", "height", "width"]].rename(columns=str.title)
    text = "Crossroads\r\n\r\n" + reformatted.sample(frac=1, random_state=0).to_csv(sep=";", decimal=",", index=False)
    tracks_csv.with_name("saved.csv").write_text(text, "utf-8-sig")
    first, second = (
        run_command("activities", path, "--format", "json") for path in (tracks_csv, tracks_csv.with_name("saved.csv"))
    )
    assert first == second
    assert len(json.loads(first.out)["tracks"]) == 60


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda rows: rows.drop(columns="height"), "no column named height"),
        (lambda rows: rows[rows.id <= 3], "has 3 tracks"),
        (lambda rows: rows[:0], "has 0 tracks"),
        (lambda rows: rows.assign(x="left"), "line 2: column x should hold a number"),
        (lambda rows: rows.assign(id=1.5), "id should hold whole numbers"),
    ],
)
def test_invalid_table_error_names_the_cause(tracks_csv, modify, message):
    modify(pd.read_csv(tracks_csv)).to_csv(tracks_csv, index=False)
    status, _, err = run_command("activities", tracks_csv)
    assert (status, message in err) == (1, True), err


def test_start_and_end_select_rows(tracks_csv):
    rows = pd.read_csv(tracks_csv)
    start, end = rows.time.quantile([0.2, 0.8]).round()
    rows[(rows.time >= start) & (rows.time < end)].to_csv(part := tracks_csv.with_name("part.csv"), index=False)
    selected = run_command("activities", tracks_csv, "--start", start, "--end", end, "--format", "json")
    clipped, whole = (run_command("activities", path, "--format", "json").out for path in (part, tracks_csv))
    assert selected.out == clipped != whole


def test_silhouettes_separate_shapes_with_equal_motion(tmp_path):
    scene, rng, frames = generate_texture(48, 96), np.random.default_rng(0), []
    rows, columns = np.mgrid[:48, :96]
    for n in range(16 * 20):
        x_offset, y_offset = abs(columns - (6 * (n % 20) - 20)), abs(rows - 24)
        shape = (np.maximum(x_offset, y_offset) < 10) & ((np.minimum(x_offset, y_offset) < 3) | (n // 20 % 2 == 0))
        frames.append(add_noise(np.where(shape[..., None], (240, 220, 60), scene), rng))
    encode_video(tmp_path / "v.mp4", frames)
    visible = np.flatnonzero(abs(np.arange(16 * 20) % 20 - 11) < 6)
    boxes = {"x": 6 * (visible % 20) - 29, "y": 15, "width": 19, "height": 19}
    tracks = pd.DataFrame({"frame": visible, "time": visible / 25, "id": visible // 20, **boxes})
    assert len(unstill.activities(tracks).classes) == 1
    classes = unstill.activities(tracks, video=tmp_path / "v.mp4", silhouettes=True, model="plate").rows["class"]
    assert compute_purity(classes, np.arange(16) % 2) == 1


@pytest.mark.slow
def test_page_draws_classes_and_lists_anomalies(tracks_csv):
    encode_video(video := tracks_csv.with_name("v.mp4"), [generate_texture(480, 640).astype(np.uint8)] * 130, fps=1)
    tracks_csv = tracks_csv.rename(tracks_csv.with_name("a&amp;b.csv"))
    assert run_command("activities", tracks_csv, "--video", video).status == 0
    with open_page(tracks_csv.with_name("a&amp;b-activities.html"), width=400) as page:
        assert page.locator("#classes figure").count() == 4
        assert page.locator("#unusual .badge").count() == 3
        assert "a&amp;b.csv" in page.inner_text("header")
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.parametrize("seed", range(8))
def test_typical_track_is_never_more_unusual_than_the_rest_of_its_class(seed):
    result = unstill.activities(generate_crossroads(23, list(ANOMALIES), seed)[0])
    for activity in result.classes:
        members = result.rows[result.rows["class"] == activity.number]
        (score,) = members["unusualness"][members["id"] == activity.typical_id]
        assert score <= max(members["unusualness"].min(), 0)


def test_video_shorter_than_the_tracks_is_rejected(tracks_csv):
    encode_video(video := tracks_csv.with_name("v.mp4"), [generate_texture(480, 640).astype(np.uint8)] * 5)
    status, _, stderr = run_command("activities", tracks_csv, "--video", video)
    assert (status, "ends at 00:00:00.200" in stderr) == (2, True)


@pytest.mark.slow
def test_page_warns_of_few_tracks_and_never_lists_a_typical_track_as_unusual(tmp_path):
    write_csv(generate_crossroads(12, ())[0], path := tmp_path / "tracks.csv")
    assert "only 12 tracks" in run_command("activities", path, "-o", tmp_path / "page.html").err
    with open_page(tmp_path / "page.html", width=320) as page:
        assert "only 12 tracks" in page.inner_text("[role=alert]")
        typical = {text.split()[-1] for text in page.locator("#classes figcaption").all_inner_texts()}
        listed = {text.split()[1] for text in page.locator("#unusual h3").all_inner_texts()}
        assert typical and listed and typical.isdisjoint(listed)
        assert page.evaluate("document.documentElement.scrollWidth") == 320

"""The whole of `unstill.track`, on generated and real videos."""

import numpy as np
import pytest

import unstill
from tests.classification.conftest import colour_detector  # noqa: F401
from tests.classification.fake_detector import COLOURS
from tests.commands import run_command
from tests.synthetic_frames import add_noise, draw_block, generate_texture, get_data_directory
from tests.tracking.sequences import SEQUENCES, count_carriageway_changes, score_sequence


def write_video(path, positions, fps=10):
    """Write a video of a 16x16 block at each x of `positions`."""
    background, rng = generate_texture(96, 160), np.random.default_rng(0)
    with unstill.open_writer(path, fps=fps) as writer:
        for x in positions:
            writer.write(add_noise(draw_block(background, round(x), 40, 16, 16, (230, 200, 60))[0], rng))
    return path


@pytest.mark.parametrize(
    ("model", "rest"), [("fusion:hold=3", 10), ("mog2", 30), pytest.param(None, 150, marks=pytest.mark.slow)]
)
def test_a_stopped_object_stays_visible_beyond_the_absorption_time(tmp_path, model, rest):
    times = np.arange(0, 32 + rest, 0.1)
    path = write_video(tmp_path / "rest.mp4", np.interp(times, [26, 29, 29 + rest, 32 + rest], [-16, 70, 70, 160]))
    (track,) = unstill.track(path, model=model).tracks.by_track()
    rows = track.rows[(track.rows["time"] > 29.5) & (track.rows["time"] < 28.5 + rest)]
    assert len(rows) == pytest.approx(10 * (rest - 1), abs=1)
    assert (rows["state"] == 0).all()
    assert np.allclose(rows["x"], 70, atol=2)


def test_object_count_is_an_option_of_the_command(tmp_path):
    path = write_video(tmp_path / "arena.mp4", [*[-16] * 10, *range(-16, 160, 4), *[160] * 10])
    assert run_command("track", path, "-o", tmp_path / "tracks.csv", "--object-count", "1").status == 0
    assert unstill.read_tracks(tmp_path / "tracks.csv").rows["frame"].tolist() == list(range(64))
    status, _, stderr = run_command("track", path, "--object-count", "0")
    assert (status, "object_count" in stderr) == (2, True)


def test_detect_adds_a_stationary_person_outside_exclusions_with_few_detector_calls(tmp_path, colour_detector):  # noqa: F811
    image = generate_texture(96, 160).astype(np.uint8)
    image[20:60, 20:40] = image[20:60, 120:140] = COLOURS["person"]
    with unstill.open_writer(path := tmp_path / "still.mp4", fps=10) as writer:
        for _ in range(80):
            writer.write(image)
    result = unstill.track(path, detect=True, exclude=["100,0 160,96"])
    (track,) = result.tracks.by_track()
    assert len(track) >= 78
    assert np.allclose(track.xywh, (20, 20, 20, 40), atol=2)
    assert (result.objects[1].label, colour_detector.call_count) == ("person", 2)


@pytest.mark.slow
def test_scores_on_the_public_sequences_do_not_regress():
    scores = [score_sequence(get_data_directory(), name) for name in SEQUENCES]
    assert np.mean([score.mota for score in scores]) >= 0.62
    assert np.mean([score.idf1 for score in scores]) >= 0.75


@pytest.mark.slow
def test_no_track_joins_a_departing_vehicle_to_an_oncoming_one():
    tracks = unstill.track(get_data_directory() / "videos" / "traffic_camera.mp4").tracks
    assert len(tracks.by_track()) > 50
    assert count_carriageway_changes(tracks) == 0


@pytest.mark.slow
def test_one_mouse_has_one_track():
    result = unstill.track(get_data_directory() / "videos" / "mouse.mp4", end=100)
    (track,) = result.tracks.by_track()
    assert len(track) >= 0.98 * result.frames

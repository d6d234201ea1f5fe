"""Trail cameras: clips share a background, each is occupied, uncertain or empty, and `sort` links them."""

import numpy as np
import pytest

import unstill
from tests.commands import run_command
from tests.encoding import encode_video
from tests.scan.scenes import create_background, write_crossing_video, write_scene_video
from tests.synthetic_frames import draw_block, get_data_directory

SIZE = 96, 128
SUBJECT_BOX = 70, 40, 20, 30


def write_static_clip(path, *, gain=1.0, has_subject=False, has_shadow=False, caption=0, scene_seed=0):
    image = create_background(*SIZE, scene_seed).copy()
    if has_subject:
        image, _ = draw_block(image, *SUBJECT_BOX, colour=(200, 170, 90))
    if has_shadow:
        image[30:80, 10:60] *= 0.6
    image[-8:], image[-7:-2, 8 * caption : 8 * caption + 24] = 0, 255
    return write_scene_video(path, lambda _time: image * gain, 1, fps=10, noise=1.0)


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    card = tmp_path_factory.mktemp("card")
    write_static_clip(card / "1-empty.mp4")
    write_static_clip(card / "2-subject.mp4", has_subject=True, caption=3, gain=0.9)
    write_static_clip(card / "3-dusk.mp4", gain=0.6, caption=6)
    write_static_clip(card / "4-shadow.mp4", has_shadow=True, caption=9)
    write_static_clip(card / "5-other-camera.mp4", scene_seed=1)
    write_crossing_video(card / "6-moving.mp4", 4, (1, 3))
    (card / "7-unreadable.mp4").write_text("not a video")
    return card


def test_stationary_subject_is_found_from_the_other_clips(card, tmp_path):
    for resumed_count in 0, 6:
        result = unstill.scan(card, tmp_path)
        expected = ["empty", "occupied", "empty", "empty", "empty", "occupied", "uncertain"]
        assert ([file.occupancy for file in result.files], result.resumed) == (expected, resumed_count)
        (event,) = result.files[1].events
        assert (event.start, event.end, (tmp_path / event.thumbnail).is_file()) == (0, 1, True)
        assert np.allclose(event.box, SUBJECT_BOX, atol=3)


def test_featureless_scene_is_not_compared_with_another_camera(card, tmp_path):
    image, _ = draw_block(np.full((*SIZE, 3), 110, np.float32), 60, 2, 10, 16, colour=(130, 130, 130))
    plain = write_scene_video(tmp_path / "plain.mp4", lambda _time: image, 1, fps=10, noise=1.0)
    assert unstill.scan([plain, card / "1-empty.mp4"]).files[0].occupancy == "empty"


def test_of_two_clips_the_one_with_the_subject_is_occupied(card):
    result = unstill.scan([card / "1-empty.mp4", card / "2-subject.mp4"])
    assert [file.occupancy for file in result.files] == ["empty", "occupied"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"exclude": "60,30 100,80"}, "empty"),
        ({"zones": "0,0 50,96"}, "empty"),
        ({"min_area": 1000}, "empty"),
        ({"end": 0.5}, "uncertain"),
    ],
)
def test_settings_apply_to_a_stationary_subject(card, options, expected):
    (_, file) = unstill.scan([card / "1-empty.mp4", card / "2-subject.mp4"], **options).files
    assert (file.occupancy, file.events) == (expected, [])


def test_sort_links_each_file_once_and_touches_no_other(card, tmp_path):
    def list_sorted_files():
        return {path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")}

    contents = {path: path.read_bytes() for path in card.iterdir()}
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty" / "1-empty.mp4").write_text("from another card")
    inputs = card / "[127]*"
    assert run_command("scan", inputs, "--sort", tmp_path).status == 1
    unchanged = {"empty/1-empty.mp4", "empty/1-empty~2.mp4", "uncertain/7-unreadable.mp4"}
    assert list_sorted_files() == unchanged | {"occupied/2-subject.mp4"}
    assert (tmp_path / "occupied/2-subject.mp4").read_bytes() == contents[card / "2-subject.mp4"]

    run_command("scan", inputs, "--sort", tmp_path, "--min-area", 1000)
    assert list_sorted_files() == unchanged | {"empty/2-subject.mp4"}
    assert (tmp_path / "empty" / "1-empty.mp4").read_text() == "from another card"
    assert {path: path.read_bytes() for path in card.iterdir()} == contents
    assert run_command("scan", tmp_path / "empty", "--sort", tmp_path).status == 2


@pytest.mark.slow
def test_woman_who_stands_still_is_found_among_real_cuts(tmp_path):
    source = get_data_directory() / "videos" / "one-by-one-person-detection.mp4"
    for start, end in (0, 3), (88, 91), (97, 107):
        with unstill.Video(source, start=start, end=end) as video:
            encode_video(tmp_path / f"{start}.mp4", [frame.rgb for frame in video], fps=10, preset="ultrafast")
    result = unstill.scan(tmp_path)
    assert [file.occupancy for file in result.files] == ["empty", "empty", "occupied"]
    x, _, width, height = result.events[0].box
    assert 400 < x + width / 2 < 500 and height > 300

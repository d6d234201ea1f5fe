import numpy as np
import pytest
from PIL import Image

import unstill
from tests.events.cases import CASES, WALK, render_dropped_load, render_standing_visitor
from tests.scan.scenes import (
    add_crossings,
    compute_block_x,
    create_background,
    create_static_scene,
    get_time_ranges,
    ranges_match,
    write_crossing_video,
    write_scene_video,
)
from tests.synthetic_frames import draw_block, get_data_directory

SLOW_CASES = ("tiny target", "16x16 in 1080p")


@pytest.fixture(scope="module")
def scan_case(tmp_path_factory):
    """Return a function that encodes and scans a case once, and returns its path and result."""
    directory, results = tmp_path_factory.mktemp("cases"), {}

    def scan(name):
        if name not in results:
            path = CASES[name].encode(directory / f"{name}.mp4")
            results[name] = path, unstill.scan(path, **CASES[name].settings).files[0]
        return results[name]

    return scan


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW_CASES)) for name in CASES]
)
def test_case_gives_the_expected_events(scan_case, name):
    _, result = scan_case(name)
    assert result.status == "ok"
    assert ranges_match(get_time_ranges(result.events), CASES[name].expected), get_time_ranges(result.events)


def test_box_excludes_the_shadow(scan_case):
    (event,) = scan_case("cast shadow")[1].events
    assert np.allclose(event.box, (compute_block_x(event.moment, *WALK), 100, 20, 40), atol=7)


def test_event_names_only_the_zone_for_which_the_object_is_large_enough(scan_case):
    assert scan_case("zones")[1].events[0].zones == ["far"]


@pytest.mark.parametrize("left", [100, 101])
def test_a_zone_may_be_thinner_than_a_pixel_of_the_working_size(scan_case, left):
    path = scan_case("excluded areas")[0]
    (event,) = unstill.scan(path, zones=f"wire={left},90 {left + 1},150", model=unstill.create(size=80)).events
    assert compute_block_x(event.start, *WALK) < left < compute_block_x(event.end, *WALK) + 20


def test_mask_image_excludes_as_polygons_do(scan_case, tmp_path):
    path, by_polygon = scan_case("excluded areas")
    mask = np.zeros((240, 320), np.uint8)
    mask[:30, 160:] = mask[170:, :110] = 255
    Image.fromarray(mask).save(tmp_path / "exclusions.png")
    assert unstill.scan(path, exclude=[str(tmp_path / "exclusions.png")]).events == by_polygon.events
    mask[100:140] = 255
    Image.fromarray(mask).save(tmp_path / "exclusions.png")
    assert unstill.scan(path, exclude=[str(tmp_path / "exclusions.png")]).events == []


@pytest.mark.slow
def test_tiny_target_is_boxed_in_source_pixels_and_the_working_size_is_stated(scan_case):
    result = scan_case("tiny target")[1]
    assert result.analysed_size == (1920, 1080)
    assert np.allclose(result.events[0].box, (900 + 50 * result.events[0].moment, 500, 3, 3), atol=3)


def test_insect_gives_no_event_at_default_settings(scan_case):
    assert ranges_match(get_time_ranges(unstill.scan(scan_case("insects")[0]).events), [WALK])


def test_ghost_makes_no_second_object(scan_case):
    (event,) = scan_case("ghost")[1].events
    assert event.box[2] <= 30


def test_pause_longer_than_max_pause_splits_the_event(scan_case):
    assert ranges_match(
        get_time_ranges(unstill.scan(scan_case("standing visitor")[0], max_pause=5).events), [(1, 3), (9, 11)]
    )


def test_passer_by_does_not_continue_the_event_of_a_parked_object(tmp_path):
    path = write_scene_video(tmp_path / "a.mp4", add_crossings(render_dropped_load, (8, 10), y=180), 11, fps=10)
    first, second = unstill.scan(path).events
    assert ranges_match(get_time_ranges([first, second]), [(2, 4), (8, 10)])
    assert (first.track_ids, second.track_ids) == ([1], [2])


@pytest.mark.slow
@pytest.mark.parametrize("stop_time", [70, 98.5, 99.9, 101])
def test_visitor_who_stands_across_a_chunk_boundary_is_one_event(tmp_path, stop_time):
    def render(time):
        scene_time = np.interp(time, [stop_time - 2, stop_time, 115, 117], [1, 3, 9, 11])
        return render_standing_visitor(scene_time)[60:180:2, ::2]

    (event,) = unstill.scan(write_scene_video(tmp_path / "a.mp4", render, 200, fps=10, g=10)).events
    assert ranges_match(get_time_ranges([event]), [(stop_time - 2, 117)])


def test_box_is_on_the_walker_and_not_on_a_larger_area_that_grows(tmp_path):
    def render(time):
        width = round(np.clip(60 * (time - 1), 0, 200))
        return draw_block(add_crossings(create_static_scene(), (1, 5), y=160)(time), 0, 0, width, 90, (40, 60, 200))[0]

    (event,) = unstill.scan(write_scene_video(tmp_path / "a.mp4", render, 6, fps=10)).events
    assert np.allclose(event.box, (compute_block_x(event.moment, 1, 5), 160, 20, 40), atol=7)


def test_object_that_moves_slowly_is_one_event(tmp_path):
    def render_slow_object(time):
        return draw_block(create_background(96, 128), round(1.5 * (time - 1)) - 10, 30, 12, 24, (230, 210, 60))[0]

    (event,) = unstill.scan(write_scene_video(tmp_path / "a.mp4", render_slow_object, 24, fps=10)).events
    assert event.start < 5
    assert event.end > 22.5


def test_object_that_crosses_in_half_a_second_is_found(tmp_path):
    path = write_scene_video(tmp_path / "a.mp4", add_crossings(create_static_scene(), (1.5, 2.1), width=40), 3.5)
    assert ranges_match(get_time_ranges(unstill.scan(path).events), [(1.5, 2.1)])


def test_camera_that_drifts_slowly_is_no_motion(tmp_path):
    marks = draw_block(draw_block(np.full((240, 340, 3), 90, np.float32), 60, 50, 8, 8)[0], 200, 150, 10, 14)[0]
    path = write_scene_video(tmp_path / "a.mp4", lambda time: np.roll(marks, round(0.8 * time), axis=1), 12, fps=10)
    assert unstill.scan(path, model="plate").events == []


def test_blinking_lamp_is_no_motion(tmp_path):
    def render_lamp(time):
        return draw_block(
            create_background(96, 128), 60, 40, 14, 14, (255, 60, 40) if time % 0.4 < 0.2 else (70, 20, 20)
        )[0]

    assert unstill.scan(write_scene_video(tmp_path / "a.mp4", render_lamp, 8, fps=10)).events == []


@pytest.mark.parametrize("fps", [1, 3])
def test_low_frame_rates_work(tmp_path, fps):
    path = write_crossing_video(tmp_path / "a.mp4", 30, (20, 25), fps=fps)
    assert ranges_match(get_time_ranges(unstill.scan(path).events), [(20, 25)], 1.1 / fps + 0.3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings", "expected", "tolerance"),
    [
        # DVR-Scan's own tests, less its 2 s of padding
        ("traffic_camera.mp4", {"zones": "631,532 841,659"}, [(0.4, 3.9), (14.4, 17.6), (21.7, 22.2)], 0.6),
        # Model-labelled, from the frames
        ("car-detection.mp4", {}, [(4.3, 8.8), (14.4, 19.2), (25.2, 27.7)], 0.6),
    ],
)
def test_real_footage(name, settings, expected, tolerance):
    actual = get_time_ranges(unstill.scan(get_data_directory() / "videos" / name, **settings).events)
    assert ranges_match(actual, expected, tolerance), actual


@pytest.mark.slow
def test_each_visit_to_the_room_is_one_event():
    """Model-labelled, from the frames."""
    expected = [(6, 20.1), (22.7, 45), (50.2, 70.1), (74.4, 87.2), (92.1, 120.2), (123.4, 136.2)]
    actual = get_time_ranges(unstill.scan(get_data_directory() / "videos" / "one-by-one-person-detection.mp4").events)
    assert ranges_match(actual, expected, 0.6), actual

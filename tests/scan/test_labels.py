"""Object labels in a scan: across chunks and joins, on a rerun, and from a stream."""

import numpy as np
import pytest
from PIL import Image

import unstill
from tests.classification.conftest import colour_detector  # noqa: F401
from tests.classification.fake_detector import COLOURS
from tests.commands import run_command
from tests.scan.scenes import (
    add_crossings,
    create_background,
    create_static_scene,
    get_time_ranges,
    ranges_match,
    write_scene_video,
)
from tests.scan.servers import serve_http_camera
from tests.synthetic_frames import draw_block
from unstill.jobs.scan import plan

PERSON, DOG = (1, 3), (6.5, 9.5)


@pytest.fixture(autouse=True)
def detector(colour_detector):  # noqa: F811
    return colour_detector


def write_visits(path, seconds=12, begin=0):
    scene = create_static_scene(96, 128)
    for name, crossing in ("person", PERSON), ("dog", DOG):
        scene = add_crossings(scene, crossing, y=30, width=14, height=28, colour=COLOURS[name])
    return write_scene_video(path, scene, seconds, begin=begin, fps=10, g=10, noise=1.0)


def get_labels(result):
    return [[labelled.label for labelled in event.objects] for event in result.events]


def assert_crop_shows(directory, event, name):
    with Image.open(directory / event.objects[0].crop) as image:
        assert np.allclose(image.getpixel((image.width // 2, image.height // 2)), COLOURS[name], atol=40)


@pytest.mark.parametrize("clips", [True, False])
def test_changing_classes_needs_no_analysis(tmp_path, detector, clips):
    source, output = write_visits(tmp_path / "a.mp4"), tmp_path / "out"
    result = unstill.scan(source, output, classes="animal", clips=clips)
    assert get_labels(result) == [["animal"]] and ranges_match(result.files[0].filtered, [PERSON])
    assert_crop_shows(output, result.events[0], "dog")
    call_count = detector.call_count
    result = unstill.scan(source, output, detect=True, clips=clips)
    assert (get_labels(result), result.archived, detector.call_count) == ([["person"], ["animal"]], [], call_count)
    assert_crop_shows(output, result.events[0], "person")


@pytest.mark.parametrize("join", [True, False])
def test_object_that_spans_two_chunks_or_files_is_listed_once(tmp_path, monkeypatch, join):
    monkeypatch.setattr(plan, "MAX_CHUNK_SECONDS", 9)
    for index in range(1 + join):
        write_visits(tmp_path / "in" / f"{index}.mp4", 8 if join else 16, begin=8 * index)
    result = unstill.scan(tmp_path / "in", tmp_path / "out", detect=True, join=join)
    assert get_labels(result) == [["person"], ["animal"]]
    assert [[labelled.track_id for labelled in event.objects] for event in result.events] == [[1], [2]]
    assert_crop_shows(tmp_path / "out", result.events[1], "dog")


def test_live_events_are_labelled_and_filtered(tmp_path):
    content = write_visits(tmp_path / "a.ts", 14).read_bytes()
    with serve_http_camera(lambda write: write(content)) as address:
        result = unstill.scan(f"http://{address}/a", tmp_path / "out", classes="animal", end=13)
    assert ranges_match(get_time_ranges(result.events), [DOG]) and ranges_match(result.files[0].filtered, [PERSON])
    assert_crop_shows(tmp_path / "out", result.events[0], "dog")


def test_stationary_subject_is_labelled(tmp_path):
    image, _ = draw_block(create_background(96, 128), 70, 40, 20, 30, colour=COLOURS["dog"])
    write_scene_video(tmp_path / "1.mp4", create_static_scene(96, 128), 2, fps=10)
    write_scene_video(tmp_path / "2.mp4", lambda _time: image, 2, fps=10)
    assert get_labels(unstill.scan(tmp_path, detect=True)) == [["animal"]]


def test_command_prints_labels(tmp_path):
    table = run_command(
        "scan", write_visits(tmp_path / "a.mp4"), "--classes", "person,vehicle", "--no-keep-unknown"
    ).out
    assert "person" in table and "animal" not in table


@pytest.mark.slow
def test_cluster_gives_the_same_labels(tmp_path):
    distributed = pytest.importorskip("distributed")
    source = write_visits(tmp_path / "a.mp4")
    expected = unstill.scan(source, tmp_path / "local", detect=True)
    # Workers in this process share the fake detector, while TCP still serialises tasks and results.
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options) as cluster:
        assert unstill.scan(source, tmp_path / "remote", detect=True, cluster=cluster.scheduler_address) == expected
    assert get_labels(expected) == [["person"], ["animal"]]

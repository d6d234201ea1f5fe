import json

import numpy as np
import pytest

import unstill
from tests.commands import run_command
from tests.evaluation.datasets import write_clip
from unstill.evaluation.events.metrics import score_events
from unstill.evaluation.label_discovery import find_labels


@pytest.mark.parametrize(
    ("detected", "expected"),
    [
        ([], (0, 2, 0)),
        ([(5.1, 7.9), (20, 22)], (2, 0, 0)),
        ([(5, 6), (7, 8)], (1, 1, 0)),  # two pieces of one event
        ([(8.4, 9)], (1, 1, 0)),
        ([(8.6, 9), (12, 13)], (0, 2, 2)),
        ([(0, 30)], (2, 0, 0)),
    ],
)
def test_hits_misses_and_false_alarms(detected, expected):
    scores = score_events([(5, 8), (20, 22)], detected, 30)
    assert (scores.hits, scores.misses, scores.false_alarms) == expected


def test_endless_event_scores_below_one_miss():
    labelled = [(5, 8), (20, 22)]
    exact, one_miss, endless = (
        score_events(labelled, detected, 60).score for detected in (labelled, [(5, 8)], [(0, 60)])
    )
    assert exact == 1 > one_miss > 10 * endless


@pytest.mark.parametrize("seed", range(20))
def test_scores_match_a_rasterised_reference(seed):
    rng = np.random.default_rng(seed)
    labelled, detected = ([(start, start + rng.integers(1, 6)) for start in rng.integers(1, 50, 4)] for _ in "12")
    grid = np.arange(0.25, 60, 0.5)

    def rasterize_intervals(intervals, margin=0.0):
        return np.any([(start - margin < grid) & (grid < end + margin) for start, end in intervals], axis=0)

    def count_unmatched(intervals, others):
        return sum(
            not (rasterize_intervals([interval], 0.5) & rasterize_intervals(others, 0.5)).any()
            for interval in intervals
        )

    scores = score_events(labelled, detected, 60)
    assert (scores.misses, scores.false_alarms) == (
        count_unmatched(labelled, detected),
        count_unmatched(detected, labelled),
    )
    assert scores.missed_seconds == 0.5 * (rasterize_intervals(labelled) & ~rasterize_intervals(detected, 0.5)).sum()
    assert scores.extra_seconds == 0.5 * (rasterize_intervals(detected) & ~rasterize_intervals(labelled, 0.5)).sum()


@pytest.fixture
def parse_labels(tmp_path):
    """Return a function that parses a table against placeholder clip files."""
    for name in ("Door.mp4", "rain.mp4", "yard/cat.mkv", "shed/cat.mkv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("video")

    def parse_table(text, path=""):
        (tmp_path / "events.csv").write_text(text, encoding="utf-8")
        labels = find_labels(tmp_path / path, tmp_path / "events.csv", {})
        return {clip.name: clip.events for clip in labels.clips if clip.events}, labels

    return parse_table


@pytest.mark.parametrize("path", ["", "events.csv"])
@pytest.mark.parametrize(
    "text",
    [
        "file,start,end\nDoor.mp4,65,68.5\nyard/cat.mkv,1,2\nrain.mp4,,\n",
        "\ufeffNotes\r\n\r\nClip;From;To;What\r\ndoor.MP4;1:05;68,5;post\r\n;;;\r\nyard\\cat.mkv;1s;00:00:02;cat\r\n",
        "Video\tStart (s)\tDuration\ndoor\t65\t3.5\nC:\\clips\\Yard\\cat.mkv\t1\t1\nDoor.mp4\t65\t3.5\n",
    ],
)
def test_table_dialects_give_the_same_events(parse_labels, text, path):
    assert parse_labels(text, path)[0] == {"Door.mp4": [(65, 68.5)], "yard/cat.mkv": [(1, 2)]}


def test_unlisted_clips_have_no_events_and_a_warning(parse_labels):
    _, labels = parse_labels("file,start,end\nDoor.mp4,1,2\nrain.mp4,,")
    assert len(labels.clips) == 4
    assert labels.notes == ["Not in events.csv, so assumed to have no event: shed/cat.mkv, yard/cat.mkv."]


def test_single_clip_uses_only_its_rows(parse_labels):
    events, labels = parse_labels("file,start,end\nshed/cat.mkv,1,2\nyard/cat.mkv,3,4", "yard/cat.mkv")
    assert (events, labels.notes) == ({"cat.mkv": [(3, 4)]}, ["Skipped: the rows of 1 other clip in events.csv."])


def test_file_names_match_across_unicode_normal_forms(parse_labels, tmp_path):
    (tmp_path / "cafe\u0301.mp4").write_text("video")
    assert list(parse_labels("file,start,end\nCAF\u00c9,1,2")[0].values()) == [[(1, 2)]]


def test_file_and_end_columns_are_optional_for_one_clip(parse_labels):
    assert parse_labels("time\n0:07\n", "Door.mp4")[0] == {"Door.mp4": [(7, 7)]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,start,end\ndor.mp4,1,2", "line 2: there is no clip named 'dor.mp4'"),
        ("file,start,end\ncat.mkv,1,2", "could be shed/cat.mkv or yard/cat.mkv"),
        ("file,start,end\nmay/rain.mp4,1,2\njune/rain.mp4,1,2", "both 'may/rain.mp4' and 'june/rain.mp4' could be"),
        ("file,start,end\nDoor.mp4,8,5", "line 2: the event ends at 00:00:05.000, before"),
        ("file,start,end\nDoor.mp4,,5", "an end but no start"),
        ("file,start,end\nDoor.mp4,1,2\n,3,4", "line 3: the file's name is empty"),
        ("file,start,end\nDoor.mp4,soon,5", "'soon' is not a time"),
        ("start,end\n1,2", "needs a column named file"),
        ("file,when\nDoor.mp4,1", "no column named start"),
    ],
)
def test_invalid_table_error_names_the_cause(parse_labels, text, message):
    with pytest.raises(unstill.InputError, match=message):
        parse_labels(text)


def test_evaluate_lists_hits_misses_and_false_alarms_for_each_clip(tmp_path):
    write_clip(tmp_path / "walker.mp4", [(2, 20)])
    write_clip(tmp_path / "cat.mp4", [(2, 10)])
    write_clip(tmp_path / "still.mp4", [])
    (tmp_path / "events.csv").write_text("file,start,end\nwalker.mp4,2,4\nstill.mp4,1,2\ncat.mp4,,\n")

    status, out, _ = run_command("evaluate", tmp_path, "--model", "mog2", "--format", "json")
    stricter = run_command("evaluate", tmp_path, "--model", "mog2", "--min-area", "200").out.splitlines()

    (model,) = json.loads(out)["models"]
    counts = {name: (clip["hits"], clip["misses"], clip["false_alarms"]) for name, clip in model["clips"].items()}
    assert (status, counts) == (0, {"cat.mp4": (0, 0, 1), "still.mp4": (0, 1, 0), "walker.mp4": (1, 0, 0)})
    assert model["clips"]["still.mp4"]["missed_at"] == [[1, 2]]
    assert model["overall"]["false_alarms_per_hour"] == pytest.approx(3600 / 18)
    assert stricter[-1].split()[:5] == ["overall", "mog2", "1", "1", "0"]


def test_unreadable_or_short_clip_raises(tmp_path):
    write_clip(tmp_path / "walker.mp4", [(2, 20)])
    (tmp_path / "events.csv").write_text("file,start,end\nwalker.mp4,21:30:02,21:30:04\n")
    with pytest.raises(unstill.InputError, match=r"labelled at 21:30:02.000, but the clip ends at 00:00:06.000"):
        unstill.evaluate(tmp_path, "mog2")
    (tmp_path / "walker.mp4").write_text("not a video")
    with pytest.raises(unstill.InputError, match=r"walker.mp4 cannot be scored"):
        unstill.evaluate(tmp_path, "mog2")

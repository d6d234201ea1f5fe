import json

import pytest

from tests.commands import run_command
from tests.synthetic_frames import get_data_directory
from unstill.core.errors import InputError
from unstill.evaluation.track_labels import has_track_labels
from unstill.evaluation.tracks import evaluate_tracks, score_tracks

TRUTH = "".join(f"{frame},1,{10 * frame + 1},21,20,40,1,1,1\n" for frame in range(1, 11))


def write_text(path, text):
    path.write_text(text)
    return path


def test_scores_match_manual_calculation(tmp_path):
    """Exact boxes for 8 of 10 frames, with a switch after 6, and one false box."""
    rows = [f"{n},{n / 25},{1 if n < 6 else 2},{10 * n + 10},20,20,40" for n in range(8)] + ["0,0,3,200,20,20,40"]
    result = write_text(tmp_path / "found.csv", "\n".join(["frame,time,id,x,y,width,height", *rows]))
    scores = score_tracks(result, write_text(tmp_path / "gt.txt", TRUTH + "1,9,1,1,50,50,0,1,1\n"))
    assert (scores.missed_boxes, scores.false_boxes, scores.switches) == (2, 1, 1)
    assert (scores.mota, scores.idf1) == pytest.approx((0.6, 12 / 19))
    assert scores.hota == pytest.approx((8 / 11 * (6 * 0.6 + 2 * 0.2) / 8) ** 0.5)


def test_cvml_matches_semicolon_separated_mot_text(tmp_path):
    frame = '<frame number="{}"><object id="4"><box h="40" w="20" xc="{}" yc="40"/></object></frame>'
    labels = write_text(
        tmp_path / "gt.xml", f"<dataset>{''.join(frame.format(n, 10 * n + 20) for n in range(10))}</dataset>"
    )
    result = write_text(tmp_path / "found.txt", TRUTH.replace(",", ";").replace(";20;", ";20,0;"))
    status, stdout, _ = run_command("evaluate", result, "--labels", labels, "--format", "json")
    assert (status, json.loads(stdout)["models"][0]["hota"]) == (0, 1)


def test_event_labels_are_not_detected_as_tracks(tmp_path):
    assert not has_track_labels(tmp_path, write_text(tmp_path / "events.csv", "file,start,end\nframe-id.mp4,1,2\n"))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("", "no boxes"),
        (TRUTH + "11,1,oops", "line 11"),
        (TRUTH * 2, "more than one box for id 1"),
        ("1,1,5,5,9,9,1,3,1", "no box of class 1"),
    ],
)
def test_invalid_labels_raise_input_error(tmp_path, labels, message):
    with pytest.raises(InputError, match=message):
        score_tracks(write_text(tmp_path / "found.txt", TRUTH), write_text(tmp_path / "gt.txt", labels))


@pytest.mark.slow
def test_pets_scores_do_not_regress():
    videos = get_data_directory() / "videos"
    (scores,) = evaluate_tracks(videos / "vtest.avi", videos / "PETS2009-S2L1.xml").scores.values()
    assert scores.mota >= 0.80
    assert scores.idf1 >= 0.88


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate gt.txt", "Give the ground truth"),
        ("evaluate gt.txt --labels gt.txt --end 1", "no start or end can be applied"),
        ("evaluate gt.txt --labels gt.txt --fps 0", "fps must be"),
        ("tune . --labels gt.txt -o best.toml", "can only be evaluated"),
    ],
)
def test_usage_errors_name_the_cause(tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(write_text(tmp_path / "gt.txt", TRUTH).parent)
    status, _, stderr = run_command(*command.split())
    assert (status, cause in stderr) == (2, True), stderr


def format_mot_rows(id, x, suffix):
    return "".join(f"{frame},{id},{x},10,20,40,{suffix}\n" for frame in range(1, 11))


@pytest.mark.parametrize(
    ("sequence", "label_suffix", "false_boxes", "true_tracks"),
    [
        ("MOT17-02", "0,2,1", 0, 1),  # person on a vehicle: a distractor
        ("MOT17-02", "1,7,1", 0, 1),  # static person
        ("MOT17-02", "0,1,1", 10, 1),  # a pedestrian that is not considered is no distractor
        ("MOT17-02", "1,3,1", 10, 1),  # a car is neither target nor distractor
        ("MOT17-02", "0,6,1", 10, 1),
        ("MOT20-01", "0,6,1", 0, 1),  # non-motorised vehicle: a distractor in MOT20 only
        ("TUD", "1,7.25,5.5,0", 0, 2),  # MOT15 has world coordinates in place of a class
        ("TUD", "0,-1,-1,-1", 10, 1),
    ],
)
def test_label_classes_follow_trackeval(tmp_path, sequence, label_suffix, false_boxes, true_tracks):
    (directory := tmp_path / sequence / "gt").mkdir(parents=True)
    labels = write_text(directory / "gt.txt", format_mot_rows(1, 10, "1,1,1") + format_mot_rows(2, 80, label_suffix))
    result = format_mot_rows(1, 10, "0,-1,-1,-1") + format_mot_rows(2, 80, "0.4,-1,-1,-1")  # confidence is ignored
    scores = score_tracks(write_text(tmp_path / "result.txt", result), labels)
    assert (scores.missed_boxes, scores.false_boxes, scores.true_tracks) == (0, false_boxes, true_tracks)


def test_box_assigned_to_a_target_survives_an_overlapping_distractor(tmp_path):
    labels = write_text(tmp_path / "gt.txt", format_mot_rows(1, 10, "1,1,1") + format_mot_rows(2, 12, "0,8,1"))
    assert score_tracks(write_text(tmp_path / "result.txt", format_mot_rows(5, 10, "1")), labels).mota == 1


def test_empty_result_misses_every_box(tmp_path):
    scores = score_tracks(write_text(tmp_path / "result.txt", ""), write_text(tmp_path / "gt.txt", TRUTH))
    assert (scores.missed_boxes, scores.mota) == (10, 0)

"""Random edits to what users type give a result or one of our errors, and never another exception."""

import random
import warnings
from pathlib import Path

import pytest

import unstill
from tests.commands import run_command
from unstill.evaluation.events.labels import read_event_labels
from unstill.evaluation.track_labels import read_ground_truth
from unstill.jobs.scan.start_time import PathTimeParser
from unstill.models.registry import create_from_spec
from unstill.tracking.zones import ZoneMap

PIECES = [
    *",;:=.-+ \t\n\r\0\"'%*/\\()[]{}<>&#0159e",
    "nan",
    "inf",
    "1e400",
    "9" * 30,
    "9" * 400,
    "é",
    "٣",
    "²",
    "\ufeff",
]

CVML = """<?xml version="1.0"?><dataset><frame number="0"><objectlist><object id="9">
<box h="75" w="31" xc="514" yc="195"/></object></objectlist></frame></dataset>"""


def mutate_text(text, rng):
    characters = list(text)
    for _ in range(rng.randint(1, 3)):
        position = rng.randrange(len(characters) + 1)
        characters[position : position + rng.choice([0, 0, 1, 4])] = rng.choice([[], [rng.choice(PIECES)]])
    return "".join(characters)


def write_text_file(text, name):
    Path(name).write_text(text, "utf-8")
    return Path(name)


def parse_zone(text):
    return ZoneMap([text], [], width=100, height=100)


def parse_settings(text):
    outcome = run_command("scan", "gone.mp4", "--config", write_text_file(text, "s.toml"))
    assert outcome.status in (1, 2)
    if outcome.status == 2:
        raise unstill.UsageError(outcome.err)


def parse_event_labels(text):
    for name in "a.mp4", "b.mp4":
        write_text_file("footage", name)
    return read_event_labels(Path.cwd(), write_text_file(text, "events.csv"))


PARSERS = {
    "zone": (parse_zone, "door=10,20 90,20 50,80:min_area=30"),
    "region file": (
        lambda text: parse_zone(str(write_text_file(text, "regions.txt"))),
        "10 20 90 20 50 80 # door\n1 1 9 9\n",
    ),
    "line": (unstill.Line.parse, "gate=100,0 120,240"),
    "model": (create_from_spec, "mog2:history=200,shadows=false,value_range=0:100"),
    "clock": (lambda text: PathTimeParser(text).parse_path(Path("01.05.2024/cam2_21-30.avi")), "%d.%m.%Y/*_%H-%M"),
    "settings": (
        parse_settings,
        'min-area = 30\n[scan]\nmerge = "2s"\nzone = ["a=1,2 30,40"]\n[model]\nname = "mog2"\n',
    ),
    "event labels": (parse_event_labels, "file,start,end\na.mp4,0:05,0:08.5\nb.mp4,20,22\n"),
    "tracks": (
        lambda text: unstill.read_tracks(write_text_file(text, "t.csv")),
        "frame,time,id,x,y,width,height\n0,0,1,2,3,4,5\n",
    ),
    "MOTChallenge": (
        lambda text: read_ground_truth(write_text_file(text, "gt.txt")),
        "1,1,10,20,30,40,1,-1,-1,-1\n2,1,9,9,3,4,1,-1,-1,-1\n",
    ),
    "CVML": (lambda text: read_ground_truth(write_text_file(text, "gt.xml")), CVML),
}


@pytest.mark.parametrize("kind", PARSERS)
def test_random_edits_give_a_result_or_our_error(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (parse, clean), rng, refused = PARSERS[kind], random.Random(0), 0
    parse(clean)
    trials = 40 if kind == "settings" else 400
    for text in (mutate_text(clean, rng) for _ in range(trials)):
        try:
            with warnings.catch_warnings(action="error"):
                parse(text)
        except unstill.UnstillError:
            refused += 1
        except Exception as error:
            pytest.fail(f"{text!r} raised {error!r}")
    assert 0 < refused < trials

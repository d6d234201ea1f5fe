"""What every command shares: help, settings files, errors and exit statuses."""

import json
import logging
import os
import random
import subprocess
import sys

import pytest

import unstill
from tests.commands import run_command
from tests.encoding import encode_video, generate_indexed_frames
from unstill.cli.commands import COMMANDS
from unstill.models.registry import DEFAULT, MODELS


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return encode_video(tmp_path_factory.mktemp("cli") / "v.mp4", generate_indexed_frames(25))


@pytest.fixture
def run_with_settings(clip, tmp_path):
    """Return a function that runs segment with a settings file, and returns the frame count or the failed outcome."""

    def run_segment(settings, *flags):
        (tmp_path / "s.toml").write_bytes(settings if isinstance(settings, bytes) else settings.encode())
        outcome = run_command(
            "segment", clip, "-o", tmp_path / "out", "--config", tmp_path / "s.toml", "--format=json", *flags
        )
        return outcome if outcome.status else json.loads(outcome.out)["frames"]

    return run_segment


def test_help_imports_no_heavy_module():
    script = """
import sys
from unstill.cli import main
from unstill.cli.commands import COMMANDS
heavy = {"numba", "av", "scipy", "matplotlib", "onnxruntime"}
assert main(["--help"]) == 0 and not (heavy | {"numpy"}) & set(sys.modules)
for command in COMMANDS:
    assert main([command, "--help"]) == 0 and not heavy & set(sys.modules), command
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, encoding="utf-8")
    assert process.returncode == 0, process.stderr
    assert all(f"unstill {command}" in process.stdout for command in COMMANDS)


@pytest.mark.parametrize(
    ("command_line", "status", "expected_text"),
    [
        ("sgment", 2, '"segment"'),
        ("segment in.mp4", 2, "--output"),
        ("segment in.mp4 -o out --start soon", 2, "'soon' is not a time"),
        ("segment in.mp4 -o out --threads 0", 2, "threads"),
        ("segment in.mp4 -o out --model mog2:histry=3", 2, "histry"),
        ("segment in.mp4 -o out --config gone.toml", 2, "gone.toml"),
        ("segment in.mp4 -o out --model mog2", 1, "in.mp4 does not exist"),
        ("segment in.mp4 rtsp://me:hush@camera/ -o out", 2, "me:***@camera"),
        ("models nog2", 2, "mog2"),
        ("in.mp4", 2, "one of demo, scan,"),
        ("--model mog2 scan in.mp4", 2, "The command comes first"),
        ("segment in.mp4 -o", 2, "-o needs a value"),
        ("segment in.mp4 --output=", 2, "--output is empty"),
        ("segment a.mp4 b.mp4 -o out", 2, '"b.mp4" is one argument too many'),
        ("scan in.mp4 --sensitivity 0.7", 2, "--model fusion:sensitivity="),
        ("scan in.mp4 -t 0.2", 2, "DVR-Scan's, give the smallest object in pixels with --min-area"),
        ("scan in.mp4 --zone 10,10 90,90", 2, "one pair of quotes"),
        ("activities in.mp4", 2, "unstill track VIDEO"),
        ("activities tracks.csv --model nog2", 2, "mog2"),
    ],
)
def test_usage_error_is_one_line_that_names_the_cause(command_line, status, expected_text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = run_command(*command_line.split())
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (status, "", 1)
    assert expected_text in outcome.err
    assert not list(tmp_path.iterdir())


def test_empty_argument_is_rejected(clip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_command("segment", clip, "-o", "") == (2, "", "Error: The value of -o is empty.\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "command_line",
    [
        "evaluate {}", "evaluate . --labels {}", "evaluate . --results {}", "tune {} -o a.toml", "activities {}",
        "segment in.mp4 -o {}", "segment in.mp4 -o out --load-model={}", "track in.mp4 --plot {}", "models --config {}",
    ],
)  # fmt: skip
def test_url_as_path_is_rejected_with_its_password_redacted(command_line):
    status, _, err = run_command(*command_line.format("rtsp://me:hush@camera/live").split())
    assert (status, "not a URL" in err, "hush" in err) == (2, True, False)


@pytest.mark.parametrize("name", ["evaluate", "tune", "activities"])
def test_library_redacts_the_password_of_a_url_given_as_path(name):
    with pytest.raises(unstill.UsageError, match=r"me:\*\*\*@camera"):
        getattr(unstill, name)("rtsp://me:hush@camera/live")


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"demo", "synth", "models", "measure", "watch"}))
def test_every_command_that_reads_footage_has_the_shared_options(command):
    help_words = run_command("help", command).out.split()
    assert {"--model", "--config", "--threads", "--start", "--end", "--fps", "--quiet", "--format"} <= set(help_words)


def test_flags_override_sections_which_override_top_level_keys(run_with_settings):
    shared_settings = '\ufeffEnd = "0.2s"\nthreads = 1\nmodel = "mog2"\r\n'
    assert run_with_settings(shared_settings) == 5
    assert unstill.get_threads() == 1
    assert run_with_settings(shared_settings + "[segment]\nend = 0.4") == 10
    assert run_with_settings(shared_settings + "[segment]\nend = 0.4", "--end", "0:00.6") == 15


def test_section_may_set_global_options(run_with_settings):
    assert (
        run_with_settings("threads = 3\nmodel = 'mog2'\n[scan]\nthreads = 4\nquiet = true\n[segment]\nthreads = 1")
        == 25
    )
    assert unstill.get_threads() == 1


@pytest.mark.parametrize(("key", "flag"), [("end", "--duration"), ("duration", "--end")])
def test_end_or_duration_flag_overrides_both_keys(clip, tmp_path, key, flag):
    (tmp_path / "s.toml").write_text(f"{key} = 0.2\nmodel = 'mog2'")
    outcome = run_command("scan", clip, "--config", tmp_path / "s.toml", flag, 0.6, "--format=json")
    assert json.loads(outcome.out)["files"][0]["frames"] == 15


def test_a_model_may_be_a_table(run_with_settings, tmp_path):
    path = tmp_path / "m.npz"
    run_with_settings(f"save_model = '{path}'\n[model]\nname = 'mog2'\nshadows = false\nvalue_range = [0, 200]")
    model = unstill.load(path)
    assert (model.shadows, model.value_range) == (False, (0, 200))


@pytest.mark.parametrize(
    ("settings", "expected_text"),
    [
        ("strat = 1", "'strat'. Did you mean 'start'"),
        ("[segment]\nviw = 'mask'", "under [segment]: 'viw'"),
        ("[models]\nview = 'mask'", "under [models]: 'view'"),
        ("[segmnt]\nview = 'mask'", "'segmnt'"),
        ("history = 3", 'under [model], with name = "mog2"'),
        ("view = 'sideways'", "sideways"),
        ("end = 1\nEND = 2", "end twice"),
        ("threads = 'many'", "many"),
        ("[model]\nhistory = 3", "needs a name"),
        ("end 1", "line 1"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (b"\xff\xfe", "UTF-8"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_invalid_settings_error_names_the_cause(run_with_settings, settings, expected_text):
    outcome = run_with_settings(settings)
    assert outcome.status == 2
    assert expected_text in outcome.err


def test_settings_of_any_type_give_a_message_and_no_traceback(tmp_path):
    keys = [
        "start",
        "fps",
        "view",
        "model",
        "load-model",
        "threads",
        "quiet",
        "format",
        "segment",
        "config",
        "segment.end",
    ]
    values = [
        "1",
        "-1.5",
        "nan",
        "true",
        "''",
        "'x'",
        "[]",
        "[1, 2]",
        "[[]]",
        "{}",
        "{a = 1}",
        "[{a = []}]",
        "07:32:00",
    ]
    assignments = [(key, value) for key in keys for value in values]
    for key, value in random.Random(0).sample(assignments, 70):
        (tmp_path / "s.toml").write_text(f"{key} = {value}")
        outcome = run_command("segment", tmp_path / "gone.mp4", "-o", tmp_path / "out", "--config", tmp_path / "s.toml")
        assert (outcome.status in (1, 2), outcome.err[:6]) == (True, "Error:"), (key, value)


def test_models_lists_every_model_with_its_parameters():
    models = json.loads(run_command("models", "--format", "json").out)
    assert [model["name"] for model in models] == list(MODELS)
    assert [model["name"] for model in models if model["default"]] == [DEFAULT]
    assert "Zivkovic" in run_command("models").out
    assert run_command("models").out.count("stabilize=") == 1
    assert "history=500" in run_command("models", "mog2").out


@pytest.mark.skipif(os.name == "nt", reason="Windows reports a closed pipe otherwise.")
def test_broken_pipe_exits_without_a_message():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    process = subprocess.run(
        [sys.executable, "-m", "unstill", "models", "mog2"], stdout=write_descriptor, stderr=subprocess.PIPE
    )
    os.close(write_descriptor)
    assert (process.returncode, process.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["info", "Warning: warning"]),
        (["-q"], ["Warning: warning"]),
        (["--verbose"], ["debug", "info", "Warning: warning"]),
    ],
)
def test_log_records_are_printed_according_to_verbosity(monkeypatch, flags, expected):
    def log_each_level(*_arguments, **_options):
        for level in ("debug", "info", "warning"):
            getattr(logging.getLogger("unstill.jobs"), level)(level)
        raise unstill.InputError("failed")

    monkeypatch.setattr("unstill.jobs.segment.segment", log_each_level)
    assert run_command("segment", "in.mp4", "-o", "out", *flags).err.splitlines() == [*expected, "Error: failed"]

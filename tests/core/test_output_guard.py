"""What an output may replace, through the commands and library functions that write."""

import os
import shutil
import stat
import sys

import numpy as np
import pytest
from PIL import Image

import unstill
from tests.commands import run_command
from tests.encoding import encode_video
from unstill.core import atomic_files
from unstill.core.atomic_files import open_text_output, write_file_atomically
from unstill.core.output_guard import check_output, protect_inputs, register_inputs
from unstill.core.output_signatures import is_unstill_output

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX file types and modes")
MODEL = "--model", "difference"
TRACKS_HEADER = "frame,time,id,x,y,width,height"


@pytest.fixture(scope="module")
def source_video(tmp_path_factory):
    frames = np.full((30, 48, 96, 3), 60, np.uint8)
    for index in range(5, 30):
        frames[index, 16:32, 3 * index - 10 : 3 * index + 6] = 230
    return encode_video(tmp_path_factory.mktemp("source") / "door.mp4", frames, fps=10)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, source_video):
    shutil.copy(source_video, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        *((f"segment door.mp4 -o out{suffix}", f"out{suffix}") for suffix in (".mp4", ".ts", ".avi", ".webm")),
        ("segment door.mp4 -o out", "out/bin000002.png"),
        ("segment door.mp4 -o out --save-model model.npz", "model.npz"),
        ("key door.mp4 -o out.mov", "out.mov"),
        ("track door.mp4 -o out.csv", "out.csv"),
        ("track door.mp4 --mot out.txt", "out.txt"),
        ("track door.mp4 --summary out.csv", "out.csv"),
        ("track door.mp4 --counts out.csv --line 48,0,48,47", "out.csv"),
        ("track door.mp4 --overlay out.mkv", "out.mkv"),
        *((f"track door.mp4 --plot out{suffix}", f"out{suffix}") for suffix in (".png", ".jpg", ".svg", ".pdf")),
        *(("scan door.mp4 -o out", f"out/{name}") for name in ("index.html", "events.json", "events.csv")),
    ],
)
def test_command_replaces_its_own_output_but_a_user_file_only_with_overwrite(tmp_path, arguments, name):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text("user data")
    refusal = run_command(*arguments.split(), *MODEL)
    assert refusal.status == 2
    assert path.name in refusal.err and "--overwrite" in refusal.err
    assert {file.name for file in tmp_path.rglob("*") if file.is_file()} == {"door.mp4", path.name}
    assert path.read_text() == "user data"

    assert run_command(*arguments.split(), *MODEL, "--overwrite").status == 0
    assert path.stat().st_size > len("user data")
    assert run_command(*arguments.split(), *MODEL).status == 0


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("events.csv", b"file,start,end\ndoor.mp4,1,3\n"),
        ("gt.txt", b"1,1,399,182,121,229,1,-1,-1,-1\n"),
        ("edited.csv", b"frame,time,id,x,y,width,height,area,vx,vy,state,note\r\n"),
        ("index.html", b"<!doctype html>\n<title>Notes on unstill</title>"),
        ("notes.txt", b"Written by unstill"),
        ("settings.toml", b"min_area = 30\n# From unstill tune. \n"),
    ],
)
def test_similar_user_files_are_not_recognised(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert not is_unstill_output(tmp_path / name)


@pytest.mark.parametrize(
    "arguments",
    [
        "segment door.mp4 -o door.mp4",
        "segment door.mp4 -o hard-link.mp4",
        "track door.mp4 --model plate:plate=image.png --plot image.png",
        "track door.mp4 --exclude image.png --plot image.png",
        "track door.mp4 --config settings.toml -o settings.toml",
    ],
)
def test_input_is_not_replaced_even_with_overwrite(tmp_path, arguments):
    os.link("door.mp4", "hard-link.mp4")
    Image.fromarray(np.eye(48, 96, dtype=np.uint8) * 255).save("image.png")
    (tmp_path / "settings.toml").write_text("quiet = true")
    expected = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = run_command(*arguments.split(), "--overwrite")
    assert outcome.status == 2 and "would replace the input" in outcome.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected


def test_input_that_is_registered_after_the_output_is_a_conflict():
    with protect_inputs(), pytest.raises(unstill.UsageError, match="would replace the input"):
        check_output("door.mp4", overwrite=True)
        register_inputs("./door.mp4")


def test_library_writers_refuse_user_files(tmp_path):
    expected = (tmp_path / "door.mp4").read_bytes()
    with pytest.raises(unstill.UsageError, match="overwrite=True"), unstill.open_writer("door.mp4"):
        pass
    with pytest.raises(unstill.UsageError, match="overwrite=True"):
        unstill.create("mog2").save("door.mp4")
    assert (tmp_path / "door.mp4").read_bytes() == expected


def test_dash_writes_only_the_output_to_stdout(tmp_path):
    assert run_command("track", "door.mp4", "-o", "tracks.csv", *MODEL).status == 0
    assert run_command("track", "door.mp4", "-o", "-", *MODEL).out == (tmp_path / "tracks.csv").read_text()
    assert run_command("scan", "door.mp4", "-o", "-").status == 2
    assert not (tmp_path / "-").exists()


def test_dash_writes_frames_as_a_video(tmp_path, capfdbinary):
    unstill.segment("door.mp4", "-", model="difference")
    (tmp_path / "piped.mkv").write_bytes(capfdbinary.readouterr().out)
    with unstill.Video("piped.mkv") as video:
        assert len(list(video)) == 30


@posix_only
def test_symlink_and_mode_are_preserved(tmp_path):
    (target := tmp_path / "target.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    with write_file_atomically(link) as temporary_path:
        assert stat.S_IMODE(temporary_path.stat().st_mode) == 0o600
        temporary_path.write_text("content")
    assert link.is_symlink() and target.read_text() == "content"
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_read_only_file_is_refused_even_with_overwrite(tmp_path):
    (tmp_path / "door.mp4").chmod(0o444)
    with pytest.raises(unstill.OutputError, match="read-only"):
        check_output("door.mp4", overwrite=True)


@posix_only
def test_fifo_receives_the_output(tmp_path):
    os.mkfifo("tracks.csv")
    with os.fdopen(os.open("tracks.csv", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert run_command("track", "door.mp4", "-o", "tracks.csv", *MODEL).status == 0
        assert reader.read().startswith(TRACKS_HEADER)
    assert (tmp_path / "tracks.csv").is_fifo()


@posix_only
def test_fifo_without_a_reader_times_out(monkeypatch):
    monkeypatch.setattr(atomic_files, "_FIFO_READER_TIMEOUT", 0.1)
    os.mkfifo("tracks.csv")
    with pytest.raises(unstill.OutputError, match=r"tracks\.csv: no process"), open_text_output("tracks.csv"):
        pass


def test_nested_write_error_names_the_users_path():
    with (
        pytest.raises(unstill.OutputError, match=r"^Cannot write tracks\.csv: No space"),
        write_file_atomically("tracks.csv") as temporary_path,
        open_text_output(temporary_path),
    ):
        raise OSError(28, "No space left on device")


def test_plate_of_a_model_object_is_an_input():
    Image.new("RGB", (96, 48)).save("plate.png")
    with pytest.raises(unstill.UsageError, match="would replace the input"):
        unstill.track("door.mp4", model=unstill.create("plate", plate="plate.png"), plot="plate.png", overwrite=True)


def test_demo_refuses_before_it_draws_anything(tmp_path):
    (tmp_path / "index.html").write_text("user data")
    assert run_command("demo", "-o", ".").status == 2
    assert {path.name for path in tmp_path.iterdir()} == {"door.mp4", "index.html"}


def test_synth_refuses_to_delete_a_user_file_inside_its_scene(tmp_path):
    options = {"background": "room", "actor": "walking", "size": "32x32", "duration": 0.1}
    for _ in range(2):
        (scene,) = unstill.synth("scenes", **options)
    (scene.path / "gt" / "corrected.txt").write_text("user data")
    with pytest.raises(unstill.UsageError, match=r"corrected\.txt"):
        unstill.synth("scenes", **options)

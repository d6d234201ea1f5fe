"""The manual's examples run as written, and its links resolve."""

import re
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

import unstill
import unstill.opencv
from tests.analytics.crossroads import generate_crossroads
from tests.commands import run_command
from tests.encoding import encode_video
from tests.synthetic_frames import generate_moving_block_clip
from unstill.cli.app import build_app
from unstill.cli.commands import COMMANDS
from unstill.tracking.track_io import write_csv

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def extract_examples(page):
    """Each with blank lines before it, so that a traceback gives its line in the page."""
    text = page.read_text("utf-8")
    return [
        "\n" * text.count("\n", 0, block.start(2)) + block[2] for block in FENCED.finditer(text) if block[1] == "python"
    ]


def read_prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def list_anchors(page):
    """As GitHub names headings."""
    headings = re.findall(r"^#+ +(.*)", read_prose(page), re.MULTILINE)
    names = [re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-") for heading in headings]
    return {name + (f"-{before}" if (before := names[:n].count(name)) else "") for n, name in enumerate(names)}


def find_broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", read_prose(page))
    for link in re.findall(r"\]\(([^)\s]+)", prose):
        parts = urlsplit(link)
        target = page.parent / unquote(parts.path) if parts.path else page
        if not parts.scheme and not (
            target.exists() and (not parts.fragment or parts.fragment in list_anchors(target))
        ):
            yield link


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Small files under the names that the examples use."""
    directory = tmp_path_factory.mktemp("samples")
    encode_video(directory / "door.mp4", generate_moving_block_clip(75, 240, 320, step=5, seed=1)[0])
    shutil.copy(directory / "door.mp4", directory / "street.mp4")
    write_csv(generate_crossroads(60)[0], directory / "tracks.csv")
    return directory


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(extract_examples, PAGES)), ids=lambda page: page.name)
def test_python_examples_run_as_written(page, samples, tmp_path, monkeypatch):
    for number, example in enumerate(extract_examples(page)):
        monkeypatch.chdir(shutil.copytree(samples, tmp_path / str(number)))
        exec(compile(example, str(page), "exec"), {"__name__": "__main__"})


def test_commands_in_examples_are_accepted_as_written():
    blocks = [block[2] for page in PAGES for block in FENCED.finditer(page.read_text("utf-8")) if block[1] == "sh"]
    lines, app = re.findall(r"^(?:uv run )?unstill (.*)", "".join(blocks), re.MULTILINE), build_app()
    assert len(lines) > 20
    for line in lines:
        words = app.meta.parse_args(shlex.split(line, comments=True))[1].args
        assert app.parse_args(words)[0].__name__ == words[0], line


@pytest.mark.parametrize(
    ("heading", "command"), [("Masks", "segment"), ("Events", "scan"), ("Tracks", "track"), ("Cut-outs", "key")]
)
def test_each_remedy_is_an_option_of_its_command_or_a_model_s_parameter(heading, command):
    section = read_prose(ROOT / "docs/symptoms.md").split(f"## {heading}\n")[1].split("\n## ")[0]
    assert set(re.findall(r"--[a-z][a-z-]+", section)) <= set(run_command(command, "--help").out.split())
    specs = re.findall(r"--model ([^`]+)", section)
    assert [unstill.create(spec).name for spec in specs] == [spec.partition(":")[0] for spec in specs] != []


def test_the_reference_lists_every_public_name_command_and_variable():
    first_cells = re.findall(r"^\|[^|]*", read_prose(ROOT / "docs/reference.md"), re.MULTILINE)
    listed = {code.partition("(")[0] for code in re.findall(r"`([^`]+)`", "".join(first_cells))}
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("src/**/*.py"))
    variables = re.findall(r"""environ(?:\.get\(|\[)["'](\w+)""", source)
    commands = [f"unstill {name}" for name in COMMANDS]
    assert {*unstill.__all__, *unstill.opencv.__all__, *commands, *variables} - listed == set()


def test_links_and_anchors_resolve():
    assert [f"{page.name}: {link}" for page in PAGES for link in find_broken_links(page)] == []


def test_a_missing_page_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `first` call\n[a](#the-first-call) [b](page.md#gone) [c](gone.md) [d](https://example.org)")
    assert list(find_broken_links(page)) == ["page.md#gone", "gone.md"]


def test_nothing_says_to_install_the_project_by_name():
    """It is not on PyPI, where that name could be anyone's."""
    by_name = re.compile(r"""unstill\[|(install|add) +["']?unstill""")
    assert [path.name for path in [*PAGES, *ROOT.glob("src/**/*.py")] if by_name.search(path.read_text("utf-8"))] == []

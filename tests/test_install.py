"""The package as a new user installs it: outside the checkout, with no compiler and no ffmpeg program."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UV = shutil.which("uv")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not UV, reason="needs uv")]


def install_package(requirement, directory):
    """Return the new environment's script directory."""
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, directory], check=True)
    binaries_only = (
        ["--only-binary", ":all:", "--no-binary", "unstill"] if "git+" in str(requirement) else ["--no-build"]
    )
    subprocess.run([UV, "pip", "install", "--quiet", "--python", directory, *binaries_only, requirement], check=True)
    return directory / ("Scripts" if sys.platform == "win32" else "bin")


def test_the_wheel_runs_the_demo_with_nothing_else_on_the_path(tmp_path, monkeypatch):
    subprocess.run([UV, "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    programs = install_package(next(tmp_path.glob("*.whl")), tmp_path / "environment")
    monkeypatch.setenv("PATH", str(programs))
    subprocess.run([programs / "unstill", "demo", "-o", "demo", "--quiet"], cwd=tmp_path, check=True)
    (report,) = (tmp_path / "demo").rglob("events.json")
    events = json.loads(report.read_text())["files"][0]["events"]
    assert events and all((report.parent / event["clip"]).stat().st_size for event in events)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_installing_from_a_git_url_brings_the_weights(tmp_path):
    programs = install_package(f"unstill @ git+{ROOT.as_uri()}", tmp_path / "environment")
    program = "from unstill.models.fusion import network; print(network.__file__, len(network.load_weights()))"
    assert str(tmp_path) in subprocess.check_output([programs / "python", "-c", program], cwd=tmp_path, text=True)

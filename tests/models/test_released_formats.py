"""Files and pickles that a release wrote must still load. Each model learned 20 frames of `SCENE`, with `fps=10`."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import unstill
from unstill.models import storage
from unstill.models.registry import MODELS

DIRECTORY = Path(__file__).with_name("saved")
ROWS, COLUMNS = np.indices((24, 31))
SCENE = np.dstack([60 + 2 * ROWS, 70 + COLUMNS, 50 + ROWS + COLUMNS]).astype(np.uint8)


def assert_learned_scene(model, name):
    assert (model.name, model.fps) == (name, 10)
    assert abs(model.background().astype(int) - SCENE).max() <= 2
    frame = SCENE.copy()
    frame[6:18, 10:22] = 240, 220, 30
    mask = model.apply(frame)
    assert (mask[8:16, 12:20] == 255).all() and not mask[:, :6].any()


def test_each_model_has_a_saved_file():
    assert {path.stem for path in DIRECTORY.glob("*/*.npz")} == set(MODELS)


@pytest.mark.parametrize("path", sorted(DIRECTORY.glob("*/*.npz")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_released_file_resumes_with_its_state(path):
    assert_learned_scene(unstill.load(path), path.stem)


def test_released_pickles_resume_with_their_state():
    with np.load(DIRECTORY / "pickles-1.npz") as pickles:
        assert len(pickles) == 10
        for name, content in pickles.items():
            assert_learned_scene(pickle.loads(content.tobytes()), name)


def test_released_pickle_of_the_opencv_subtractor_resumes():
    subtractor = pickle.loads((DIRECTORY / "opencv-mog2-1.pickle").read_bytes())
    assert (subtractor.getBackgroundRatio(), subtractor.getHistory()) == (0.75, 200)
    assert (subtractor.getBackgroundImage() == SCENE[:4, :8]).all()
    assert not subtractor.apply(SCENE[:4, :8]).any()


def test_migrations_run_once_for_each_older_version_in_order(monkeypatch):
    @dataclass(frozen=True, kw_only=True, eq=False, repr=False)
    class Migrating(unstill.Median):
        @classmethod
        def _migrate_parameters(cls, version, parameters):
            return parameters | {"min_area": 10 * parameters["min_area"] + version}

        def _migrate_arrays(self, version, saved, state):
            return {name: array + version for name, array in saved.items()}

    model = unstill.Median()
    model.apply(SCENE)
    header, arrays = model._take_snapshot()
    header.format_version = 2
    monkeypatch.setattr(storage, "FORMAT_VERSION", 4)
    migrated = storage.restore(Migrating, header, arrays)
    assert migrated.min_area == 23
    assert all((migrated._take_snapshot()[1][name] == array + 5).all() for name, array in arrays.items())

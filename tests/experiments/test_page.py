import numpy as np
import pytest

from experiments import page, samuel
from experiments.scenes import count_frames_until_clear


def test_a_table_replaces_the_one_under_its_name_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "OUTPUT_DIRECTORY", tmp_path)
    (tmp_path / "README.md").write_text("<!-- a -->\n\n| old |\n\nProse.\n\n<!-- a-b -->\n\n| kept |\n")
    page.write_table("a", ["x", "y"], [["1", "2"]])
    expected = "<!-- a -->\n\n| x | y |\n| --- | ---: |\n| 1 | 2 |\n\nProse.\n\n<!-- a-b -->\n\n| kept |\n"
    assert (tmp_path / "README.md").read_text() == expected
    with pytest.raises(LookupError, match="no marker for the table c"):
        page.write_table("c", ["x"], [])


def test_a_ghost_has_cleared_only_when_it_stays_away():
    assert count_frames_until_clear(np.array([0.8, 0, 0.5, 0.01, 0])) == 3


@pytest.mark.slow
def test_the_hybrid_beats_both_parents_over_the_seven_motions(monkeypatch):
    monkeypatch.setattr(samuel, "SEEDS", [7])
    for results in samuel.measure_models(sway=1):
        plate, difference, hybrid = (
            samuel.average_over_motions(results, name).f for name in ("Plate", "Difference", "Hybrid")
        )
        assert hybrid > max(plate, difference)

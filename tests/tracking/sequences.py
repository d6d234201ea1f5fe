"""Scores of `unstill.track` on the public sequences, for the tests and the benchmark."""

import unstill
from unstill.evaluation.tracks import score_tracks

SEQUENCES = "TUD-Campus", "Venice-2", "mwt2_225", "fc_225", "ceecp2_150", "I_OC_01", "I_IL_01"


def score_sequence(data_directory, name, **options):
    directory = data_directory / "tracks" / name
    source = directory / "img1" if (directory / "img1").is_dir() else directory / "video.mp4"
    return score_tracks(unstill.track(source, **options).tracks, directory / "gt" / "gt.txt")


def score_pets(data_directory, **options):
    directory = data_directory / "videos"
    return score_tracks(unstill.track(directory / "vtest.avi", **options).tracks, directory / "PETS2009-S2L1.xml")


def count_carriageway_changes(tracks):
    """The number of tracks in traffic_camera.mp4 that join a departing vehicle (left) to an oncoming one (right)."""
    positions = (track.centres[:, 0] for track in tracks.by_track())
    return sum(bool(x.min() < 620 and x.max() > 680) for x in positions)

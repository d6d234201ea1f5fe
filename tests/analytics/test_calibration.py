import numpy as np
import pytest

import unstill
from tests.analytics.road import FPS, HEIGHT, WIDTH, Road, compute_speed_errors, generate_vehicles
from unstill.analytics.calibration import Calibration, Units
from unstill.analytics.measurements import measure_tracks
from unstill.analytics.options import MeasurementOptions
from unstill.tracking.track_io import create_tracks
from unstill.tracking.zones import ZoneMap

CORNERS = "200,400 440,400 380,100 260,100"


@pytest.mark.parametrize("size", ["3.5 x 12 m", "3,5x12m", "3.5m × 12 M", "0,0 3.5,0 3.5,12 0,12 m"])  # noqa: RUF001
def test_ground_rectangle_spellings_are_equivalent(size):
    calibration = Calibration.parse(f"{CORNERS} = {size}")
    assert calibration.format_size() == "3.5 x 12 m"
    assert np.allclose(calibration.map_to_ground(calibration.points), [(0, 0), (3.5, 0), (3.5, 12), (0, 12)])


@pytest.mark.parametrize("seed", range(10))
def test_homography_inverts_a_pinhole_camera(seed):
    rng = np.random.default_rng(seed)
    road = Road(rng.uniform(4, 15), rng.uniform(10, 40), rng.uniform(-40, 40))
    ground = rng.uniform((-8, 15), (8, 50), (20, 2))
    pixels = road.project_points(np.pad(ground, ((0, 0), (0, 1))))
    count = 4 + seed % 3
    assert np.allclose(Calibration(pixels[:count], ground=ground[:count]).map_to_ground(pixels), ground)


def test_points_above_the_horizon_have_no_position():
    assert np.isnan(Calibration.parse(f"{CORNERS} = 3.5 x 12 m").map_to_ground([(320, -201)])).all()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{CORNERS} = 3.5 x 12 m", True),
        (f"{CORNERS} = 3.5 x 12 m:anchor=centre", False),
        ("100,100 400,104 398,300 103,297 = 60 x 40 cm", False),
        ("0,5 90,5 = 1 m", False),
    ],
)
def test_bottom_anchor_is_used_for_oblique_views(text, expected):
    assert Calibration.parse(text).uses_bottom_anchor == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,0 90,0", "must be 'X,Y X,Y = 50 cm'"),
        ("0,0 90,0 = 50", "must be"),
        ("0,0 90,0 = 50 furlongs", "unit must be one of"),
        ("0,0 90,0 = 0 m", "above 0"),
        ("0,0 90,0 = 2 x 3 m", "4 or more points"),
        (f"{CORNERS} = 3 m", "needs 2 points"),
        ("0,0 50,0 100,0 50,80 = 2 x 3 m", "one line"),
        ("200,400 440,400 260,100 380,100 = 3.5 x 12 m", "in order around it"),
        (f"{CORNERS} = 3.5 x 0 m", "one line"),
    ],
)
def test_invalid_calibration_error_names_the_cause(text, message):
    with pytest.raises(unstill.UsageError, match=message):
        Calibration.parse(text)


@pytest.mark.parametrize(
    ("unit", "speed_unit", "scale", "column"),
    [("m", "km/h", 3.6, "v_km_per_h"), ("ft", "MPH", 3600 / 5280, "v_mph"), ("cm", None, 1, "v_cm_per_s")],
)
def test_speed_units_convert_and_name_columns(unit, speed_unit, scale, column):
    units = Units.from_calibration(Calibration.parse(f"0,0 9,0 = 1 {unit}"), speed_unit)
    assert (units.speed_scale, units.format_speed_column("v")) == (pytest.approx(scale), column)


@pytest.mark.parametrize("road", [Road(), Road(6, 12, 25)])
def test_speeds_from_exact_boxes_in_perspective(road):
    vehicles, rows = generate_vehicles(6), []
    for id, vehicle in enumerate(vehicles):
        for frame in range(20 * FPS):
            if (corners := road.project_vehicle(vehicle, frame / FPS)) is not None:
                low, high = np.clip([corners.min(axis=0), corners.max(axis=0)], 0, (WIDTH, HEIGHT))
                rows += [(frame, frame / FPS, id, *low, *high - low)] * bool((high > low).all())
    tracks = create_tracks(
        dict(zip(("frame", "time", "id", "x", "y", "width", "height"), np.array(rows).T, strict=True))
    )
    zones = ZoneMap((), (), width=WIDTH, height=HEIGHT)
    result = measure_tracks(tracks, zones, MeasurementOptions.parse(**road.get_options()), (0, 20), {})
    assert abs(compute_speed_errors(result.crossings, vehicles)).max() < 0.03
    assert [track.speed for track in result.summaries] == pytest.approx([abs(v.speed) for v in vehicles], rel=0.05)
    assert not result.bouts


@pytest.mark.slow
def test_speeds_from_video_in_perspective_are_within_3_percent(tmp_path):
    road, vehicles = Road(), generate_vehicles(6)
    result = unstill.track(road.write_video(tmp_path / "road.mp4", vehicles), **road.get_options())
    assert result.counts == {"gate": {"up": 3, "down": 3}}
    assert abs(compute_speed_errors(result.crossings, vehicles)).max() < 0.03

import pickle

import msgspec
import numpy as np
import pytest
from PIL import ExifTags, Image

from unstill.core.errors import UsageError
from unstill.tracking.zones import Zone, ZoneMap


def create_zone_map(*zones, exclude=()):
    return ZoneMap(zones, exclude, width=64, height=48)


@pytest.mark.parametrize("text", ["10,5 30,25", "10 5 30 25", " [(30, 25), (10, 5)] ", "10.0,5;30,25"])
def test_rectangle_accepts_common_separators(text):
    zones = create_zone_map(f"front door = {text}:min_area=30")
    assert (zones.names, zones.get_min_areas(99)) == (["front door"], [30])
    assert zones.masks[0].sum() == zones.masks[0][5:25, 10:30].sum() == 400


def test_settings_table_equals_parsed_text():
    table = {"name": "far", "polygon": [[0, 0], [60, 0], [0, 40]], "min_area": 30}
    assert msgspec.convert(table, Zone) == Zone.parse("far=0,0 60,0 0,40:min_area=30")


def test_region_file_has_one_polygon_per_line(tmp_path):
    (tmp_path / "a=b.txt").write_text(
        "\ufeff0 0 9 0 9 9 0 9\r\n\r\n(20, 20), (29, 20), (29, 29), (20, 29)\r\n", "utf-8"
    )
    zones = create_zone_map(str(tmp_path / "a=b.txt"))
    assert zones.names == ["a=b"]
    assert zones.masks[0].sum() == 200


@pytest.mark.parametrize("channels", [1, 4])
def test_mask_image_is_scaled_to_the_frame(tmp_path, channels):
    image = np.zeros((96, 128, channels), np.uint8)
    image[:48, :, -1] = 255
    Image.fromarray(image.squeeze()).save(tmp_path / "sky.PNG")
    zones = create_zone_map(Zone(file=str(tmp_path / "sky.PNG")))
    assert zones.contains_points(np.array([5.0, 5.0]), np.array([23.0, 24.0])).tolist() == [[True, False]]


def test_exclusions_apply_to_zones_and_to_masks_of_any_size():
    zones = pickle.loads(pickle.dumps(create_zone_map("all=0,0 64,48", exclude=["0,0 32,48"])))
    assert zones.apply_exclusions(np.full((2, 4), 255, np.uint8)).tolist() == [[0, 0, 255, 255]] * 2
    assert zones.masks[0][:5, 30:34].sum() == 10


@pytest.mark.parametrize(
    ("zones", "message"),
    [
        (["gate=10,10 200,10 20,40"], "'gate' has the point 200,10 outside the 64x48 frame"),
        (["gate=10,10 20"], "'gate' must be pairs"),
        (["gate=missing.txt"], "'gate': cannot read missing.txt"),
        (["gate=missing.png"], "'gate': cannot read the image"),
        (["gate=1,1 9,9:min_area=big"], "min_area must be a number"),
        (["gate=1,1 1,9"], "'gate' contains no pixel"),
        (["gate=0.1,0.2 0.9,1"], "'gate' looks like fractions of the frame"),
        (["gate=circle 5,5"], "'gate' needs a centre and a radius"),
        (["gate=circle 500,5 9"], "'gate' has the point 500,5 outside"),
        (["gate=1,1 9,9", "gate=2,2 8,8"], "Two zones are named 'gate'"),
    ],
)
def test_invalid_zone_error_contains_its_name(zones, message):
    with pytest.raises(UsageError, match=message):
        create_zone_map(*zones)


def test_fully_excluded_zone_is_rejected():
    with pytest.raises(UsageError, match="'gate' lies wholly within the exclusions"):
        create_zone_map("yard=0,0 64,48", "gate=5,5 20,20", exclude=["0,0 32,48"])


def test_mask_image_follows_exif_orientation(tmp_path):
    image, tags = np.zeros((64, 48), np.uint8), Image.Exif()
    image[:, :24], tags[ExifTags.Base.Orientation] = 255, 6
    Image.fromarray(image).save(tmp_path / "sky.jpg", exif=tags)
    assert create_zone_map(tmp_path / "sky.jpg").masks[0].all(axis=1).tolist() == [True] * 24 + [False] * 24


def test_contour_array_is_accepted_and_mask_array_rejected():
    vertices = np.array([[[0, 0]], [[20, 0]], [[20, 10]]], np.int32).repeat(400, axis=0)
    contour, parsed = (ZoneMap([zone], None, width=40, height=30) for zone in (vertices, "0,0 20,0 20,10"))
    assert np.array_equal(contour.masks, parsed.masks)
    with pytest.raises(UsageError, match="Give a mask as an image"):
        ZoneMap(contour.masks, (), width=40, height=30)


def test_16_bit_mask_is_thresholded_at_half_its_maximum(tmp_path):
    Image.fromarray(np.uint16([[300, 60_000]]).repeat(10, 0).repeat(10, 1)).save(tmp_path / "zone.png")
    assert Zone(file=str(tmp_path / "zone.png")).rasterize(20, 10)[0].tolist() == [False] * 10 + [True] * 10


@pytest.mark.parametrize("text", ["circle 32,24 10", "Circle: (32, 24), 10", "circle(32,24,10)"])
def test_circle_has_the_expected_area_and_centre(text):
    (mask,) = create_zone_map(f"centre={text}").masks
    assert mask.sum() == pytest.approx(np.pi * 100, rel=0.02)
    assert np.argwhere(mask).mean(axis=0).tolist() == [23.5, 31.5]


@pytest.mark.parametrize(
    "text", ["http://admin:secret@camera/a.png", "http://camera/a?key=secret", "a=rtsp:/u:secret@b"]
)
def test_url_is_rejected_without_its_password(text):
    with pytest.raises(UsageError, match="not a URL") as error:
        create_zone_map(text)
    assert "secret" not in str(error.value)


def test_undecodable_bytes_in_names_are_escaped():
    assert create_zone_map("entr\udce9e=0,0 9,9", "entr\udce8e=0,0 9,9").names == [r"entr\udce9e", r"entr\udce8e"]

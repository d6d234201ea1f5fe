"""Scenes that cause false or missed events, each with its expected events. The benchmark runs them too."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from tests.scan.scenes import (
    add_crossings,
    compute_block_x,
    create_background,
    create_static_scene,
    paste_patch,
    write_scene_video,
)
from tests.synthetic_frames import draw_block

WALK = (5, 8)
LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass
class Case:
    scene: Callable
    seconds: float
    expected: list
    settings: dict = field(default_factory=dict)
    dvr_scan: tuple = ()
    """The flags that give DVR-Scan the same settings."""
    encoding_options: dict = field(default_factory=dict)

    def encode(self, path, **options):
        return write_scene_video(path, self.scene, self.seconds, **self.encoding_options | options)


def create_frame_rng(time):
    return np.random.default_rng(round(time * 1000))


def convert_to_grey(image):
    return np.repeat((image @ LUMA_WEIGHTS)[..., None], 3, axis=2)


def create_fur_texture(height, width):
    return (create_background(height, width, 7) - 120) * 1.2 + np.array([185, 160, 125], np.float32)


CROWN = create_fur_texture(50, 40) * np.array([0.3, 0.6, 0.2], np.float32)


def render_dropped_load(time):
    return draw_block(create_background(), min(compute_block_x(time, 2, 6), 150), 100)[0]


def render_ghost(time):
    return draw_block(create_background(), 150 + round(85 * time), 100)[0]


def render_trail_camera(time):
    x = 130 + round(3 * np.sin(2 * np.pi * time / 1.5)) + round(95 * max(time - 6, 0))
    return paste_patch(create_background(), create_fur_texture(44, 60), x, 120)


def render_lamp_and_night_mode(time):
    if time < 10:
        return create_background() * (1 if time < 5 else 0.5)
    return 255 * (convert_to_grey(create_background()) / 255) ** 0.6


def render_porch_light(time):
    return add_crossings(create_static_scene(), (4, 8))(time) * (0.55 if time < 5 else 1.1)


def render_close_object(time):
    return paste_patch(create_background(), create_fur_texture(240, 192), round(np.interp(time, [3, 5], [-192, 0])), 0)


def render_clouds(time):
    rows, columns = np.ogrid[:240, :320]
    patch = np.exp(-((((columns + 120 - 55 * time) / 80) ** 2 + ((rows - 110) / 70) ** 2) ** 2))
    return create_background() * (1 - 0.3 * patch[..., None]).astype(np.float32)


def render_cast_shadow(time):
    image, x = create_background().copy(), compute_block_x(time, *WALK)
    if WALK[0] < time < WALK[1]:
        image[118:140, max(x + 20, 0) : max(x + 50, 0)] *= 0.6
    return draw_block(image, x, 100)[0]


def render_rain(time):
    image, rng = add_crossings(create_static_scene(), WALK)(time).copy(), create_frame_rng(time)
    image[rng.integers(0, 232, (100, 1)) + np.arange(8), rng.integers(0, 320, (100, 1))] = 225
    return image


def render_insects(time):
    image = add_crossings(create_static_scene(), WALK)(time)
    if 2 <= time < 2.155:
        rows, columns = np.ogrid[:240, :320]
        disc = np.hypot(columns - 90 - 500 * (time - 2), rows - 80) < 30
        alpha = ndimage.gaussian_filter(disc.astype(np.float32), 4)[..., None]
        return image * (1 - alpha) + 235 * alpha
    return image


def draw_clock(image, time):
    canvas = Image.new("L", (150, 24))
    text = f"2024-05-01 21:29:{55 + int(time)}" if time < 5 else f"2024-05-01 21:30:{int(time) - 5:02}"
    ImageDraw.Draw(canvas).text((2, 2), text, 255, ImageFont.load_default(15), stroke_width=0.4)
    alpha = np.asarray(canvas, np.float32)[..., None] / 255
    return paste_patch(image, image[4:28, 164:314] * (1 - alpha) + 255 * alpha, 164, 4)


def render_burned_in_clock(time):
    return draw_clock(add_crossings(create_static_scene(), WALK)(time), time)


def render_shake(time):
    offset_y, offset_x = create_frame_rng(time).integers(0, 7, 2)
    return add_crossings(create_static_scene(246, 326), WALK)(time)[
        offset_y : offset_y + 240, offset_x : offset_x + 320
    ]


def render_tiny_target(time):
    image = np.full((1080, 1920, 3), 12, np.float32)
    return draw_block(image, 900 + round(50 * time), 500, 3, 3, (230, 230, 230))[0] if 1 <= time < 2.5 else image


def render_far_animal(time):
    image = np.tile(create_background(), (5, 6, 1))[:1080]
    return draw_block(image, 900 + round(40 * time), 500, 16, 16)[0] if 1 <= time < 2.5 else image


def render_flicker(time):
    image = add_crossings(create_static_scene(), WALK)(time)
    return draw_block(image, 200, 112, 3, 3, (250, 250, 250))[0] if create_frame_rng(time).random() < 0.5 else image


def render_clock_and_tree(time):
    return paste_patch(render_burned_in_clock(time), CROWN, 35 + round(25 * np.sin(2.5 * time)), 180)


def render_far_and_near(time):
    far = add_crossings(create_static_scene(), (2, 5), y=40, width=8, height=8)
    return add_crossings(far, (6, 9), y=180, width=8, height=8)(time)


def draw_segment(image, start, end, radius, colour):
    """Return a copy of `image` with an antialiased line from `start` to `end`, which are complex (x, y) points."""
    rows, columns = np.ogrid[: image.shape[0], : image.shape[1]]
    offsets = columns + 1j * rows - start
    distances = np.abs(offsets - (offsets / (end - start)).real.clip(0, 1) * (end - start))
    alpha = (radius + 0.5 - distances).clip(0, 1).astype(np.float32)[..., None]
    return image * (1 - alpha) + np.float32(colour) * alpha


def render_spider_web(time):
    tip = 70 + 7 * np.sin(4 * time) + 4 * np.sin(9 * time) + 85j
    return draw_segment(add_crossings(create_static_scene(), WALK)(time), 20 + 4 * np.sin(4 * time), tip, 2, 245)


def render_swinging_branch(time):
    return paste_patch(
        add_crossings(create_static_scene(), WALK)(time), CROWN, 35 + round(25 * np.sin(2.5 * time)), 180
    )


def render_gust(time):
    return paste_patch(create_background(), CROWN, 100 + (time > 3) * round(2 + 2 * np.sin(9 * time)), 100)


def render_landing_bird(time):
    if not 2 <= time < 6:
        return create_background()
    body = draw_segment(create_background(), 150 + 140j, 166 + 140j, 9, 30)
    return draw_segment(body, 166 + 140j, 166 + 140j + 18 * np.exp(1j * np.sin(7 * time)), 4, 30)


def render_screen(time):
    if time < 2:
        return create_background()
    return paste_patch(
        create_background(), np.roll(create_background(40, 60, 3), round(40 * time), axis=1) + 80, 100, 100
    )


def render_meteor(time):
    head = 250 + 40j + (time - 2.02) * (-380 + 260j)
    sky = np.full((240, 320, 3), 20, np.float32)
    return draw_segment(sky, head, head + 24 - 16j, 1.2, 255) if 2.02 <= time < 2.34 else sky


def render_standing_visitor(time):
    return draw_block(create_background(), round(np.interp(time, [1, 3, 9, 11], [-20, 150, 150, 320])), 100)[0]


def create_dvr_scan_region(left, top, right, bottom):
    return "-a", left, top, right, top, right, bottom, left, bottom


VARIABLE_TIMES = np.concatenate([np.arange(300) / 30, 10 + np.arange(100) / 10])

CASES = {
    "first frame": Case(create_static_scene(), 3, []),
    "dropped load": Case(render_dropped_load, 20, [(2, 4)]),
    "ghost": Case(render_ghost, 8, [(0, 2)]),
    "trail camera": Case(render_trail_camera, 10, [(0, 8)]),
    "trail camera in grey": Case(lambda time: convert_to_grey(render_trail_camera(time)), 10, [(0, 8)]),
    "lamp and night mode": Case(render_lamp_and_night_mode, 13, []),
    "motion during a light change": Case(render_porch_light, 10, [(4, 8)]),
    "close object": Case(render_close_object, 9, [(3, 5)]),
    "clouds": Case(render_clouds, 10, []),
    "cast shadow": Case(render_cast_shadow, 9, [WALK]),
    "rain": Case(render_rain, 10, [WALK]),
    "insects": Case(render_insects, 9, [WALK], {"min_length": 1}, ("-l", "1s")),
    "burned-in clock": Case(render_burned_in_clock, 12, [WALK]),
    "shake": Case(render_shake, 10, [WALK]),
    "spider web": Case(render_spider_web, 10, [WALK], encoding_options={"fps": 10}),
    "swinging branch": Case(render_swinging_branch, 12, [WALK], encoding_options={"fps": 10}),
    "gust in foliage": Case(render_gust, 7, [], encoding_options={"fps": 10}),
    "landing bird": Case(render_landing_bird, 7, [(2, 6)], encoding_options={"fps": 10}),
    "screen that turns on": Case(render_screen, 6, [], encoding_options={"fps": 10}),
    "meteor": Case(render_meteor, 3, [(2.02, 2.34)]),
    "standing visitor": Case(render_standing_visitor, 12, [(1, 11)], encoding_options={"fps": 10}),
    "tiny target": Case(render_tiny_target, 3, [(1, 2.5)], {"min_area": 4}, ("-k", 0, "-t", 0.0005), {"noise": 1}),
    "16x16 in 1080p": Case(render_far_animal, 3, [(1, 2.5)]),
    "region size, all": Case(render_flicker, 9, [WALK]),
    "region size, a half": Case(
        render_flicker, 9, [WALK], {"zones": "0,60 320,180"}, create_dvr_scan_region(0, 60, 319, 180)
    ),
    "region size, a tenth": Case(
        render_flicker, 9, [WALK], {"zones": "0,108 320,132"}, create_dvr_scan_region(0, 108, 319, 132)
    ),
    "excluded areas": Case(
        render_clock_and_tree,
        9,
        [WALK],
        {"exclude": ["160,0 320,30", "0,170 110,240"]},
        create_dvr_scan_region(0, 30, 319, 170),
    ),
    "zones": Case(
        render_far_and_near,
        10,
        [(2, 5)],
        {"zones": ["far=0,0 320,120:min_area=30", "near=0,120 320,240:min_area=600"]},
        create_dvr_scan_region(0, 0, 319, 120) + create_dvr_scan_region(0, 120, 319, 239),
    ),
    "variable frame rate": Case(
        add_crossings(create_static_scene(), (15, 17)), 20, [(15, 17)], encoding_options={"times": VARIABLE_TIMES}
    ),
}

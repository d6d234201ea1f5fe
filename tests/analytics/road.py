"""A generated road, seen in perspective from a pole, on which cuboid vehicles drive at known speeds."""

from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy.spatial import ConvexHull

import unstill

WIDTH, HEIGHT, FPS, FOCAL_LENGTH = 640, 360, 25, 600
LINE_DISTANCE, SUPERSAMPLING = 22.0, 2


class Vehicle(NamedTuple):
    """`speed` is in km/h, positive away from the camera. It reaches `LINE_DISTANCE` at `time`."""

    lane_offset: float
    speed: float
    time: float
    size: tuple[float, float, float]
    colour: tuple[int, int, int]


class Road(NamedTuple):
    """Lengths are metres: x across the road, y along it from the camera, and z up. Angles are degrees."""

    camera_height: float = 9.0
    pitch: float = 20.0
    yaw: float = 0.0

    def project_points(self, points):
        pitch, yaw = np.radians([self.pitch, self.yaw])
        x, y, z = (np.array(points, float) - (-LINE_DISTANCE * np.tan(yaw), 0, self.camera_height)).T
        right, ahead = x * np.cos(yaw) - y * np.sin(yaw), x * np.sin(yaw) + y * np.cos(yaw)
        depth, down = ahead * np.cos(pitch) - z * np.sin(pitch), -ahead * np.sin(pitch) - z * np.cos(pitch)
        return np.column_stack([right, down]) * FOCAL_LENGTH / depth[:, None] + (WIDTH / 2, HEIGHT / 2)

    def get_options(self):
        """Return `track` options, with points rounded to whole pixels as a user would click them."""
        corners = self.project_points([(-4, 15, 0), (4, 15, 0), (4, 39, 0), (-4, 39, 0)])
        ends = self.project_points([(-7, LINE_DISTANCE, 0), (7, LINE_DISTANCE, 0)])
        corner_text, end_text = (" ".join(f"{x:.0f},{y:.0f}" for x, y in points) for points in (corners, ends))
        return {"calibration": f"{corner_text} = 8 x 24 m", "lines": [f"gate={end_text}"], "speed_unit": "km/h"}

    def project_vehicle(self, vehicle, time):
        """Return the eight corners in pixels, or None if the vehicle is out of range."""
        (width, length, height), distance = vehicle.size, LINE_DISTANCE + (time - vehicle.time) * vehicle.speed / 3.6
        corners = np.array(list(product((-width / 2, width / 2), (0, length), (0, height))))
        return (
            self.project_points(corners + np.array([vehicle.lane_offset, distance, 0])) if 2 < distance < 70 else None
        )

    def write_video(self, path, vehicles):
        rng = np.random.default_rng(0)
        texture = Image.fromarray(rng.integers(90, 130, (HEIGHT // 6, WIDTH // 6), np.uint8)).convert("RGB")
        background = texture.resize((WIDTH * SUPERSAMPLING, HEIGHT * SUPERSAMPLING), Image.Resampling.BICUBIC)
        with unstill.open_writer(path, fps=FPS) as writer:
            for index in range(round((vehicles[-1].time + 2) * FPS)):
                draw = ImageDraw.Draw(image := background.copy())
                for vehicle in vehicles:
                    if (corners := self.project_vehicle(vehicle, index / FPS)) is not None:
                        outline = corners[ConvexHull(corners).vertices] * SUPERSAMPLING
                        draw.polygon(outline.ravel().tolist(), vehicle.colour, "black", 3)
                writer.write(np.asarray(image.reduce(SUPERSAMPLING)))
        return path


def generate_vehicles(count, seed=0):
    """Return cars and vans, alternately departing and approaching, at 30 to 120 km/h."""
    rng = np.random.default_rng(seed)
    sizes, colours = [(1.8, 4.4, 1.4), (2.0, 5.5, 2.3)], [(220, 60, 50), (235, 235, 240), (30, 50, 140)]
    return [
        Vehicle(2.4 * (-1) ** n, rng.uniform(30, 120) * (-1) ** n, 3 + 2.5 * n, sizes[rng.integers(2)], colours[n % 3])
        for n in range(count)
    ]


def compute_speed_errors(crossings, vehicles):
    """Return each vehicle's relative error at its crossing. There must be one crossing for each."""
    return np.array([c.speed / abs(vehicle.speed) - 1 for c, vehicle in zip(crossings, vehicles, strict=True)])

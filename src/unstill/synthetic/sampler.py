"""Random scenes from the whole space of backgrounds, actors and effects, for training and for stress tests."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from unstill.synthetic.actors.actor import Actor, GroundPath
from unstill.synthetic.actors.animals import create_abstract_body, create_animal
from unstill.synthetic.actors.body import Body, MaterialFactory
from unstill.synthetic.actors.compositor import ShadowModel, create_translucent_blend
from unstill.synthetic.actors.person import MOTIONS, create_person
from unstill.synthetic.actors.vehicles import create_boat, create_vehicle
from unstill.synthetic.backgrounds.background import Background
from unstill.synthetic.backgrounds.clutter import add_clutter, create_clutter_background
from unstill.synthetic.backgrounds.environments import ENVIRONMENTS
from unstill.synthetic.drawing.geometry import Material
from unstill.synthetic.drawing.textures import Textures, get_default_textures
from unstill.synthetic.effects import light, particles, wind
from unstill.synthetic.effects.camera import Camera
from unstill.synthetic.effects.sensor import LUMA, Codec, Margins, Sensor
from unstill.synthetic.random_utils import (
    choose_item,
    generate_smooth_noise,
    generate_step_signal,
    sample_colour,
    sample_log_uniform,
)
from unstill.synthetic.scene import Scene


def random_scene(rng: Generator, width: int, height: int, frames: int = 300, textures: Textures | None = None) -> Scene:
    """Sample a scene. Sizes and speeds are in pixels, so a small frame is like a crop of a larger one.

    Parameters
    ----------
    textures : Textures, optional
        Pass `Textures(photographs)` to fill shapes with crops of photographs too.
    """
    return SceneSampler(rng, width, height, frames, textures or get_default_textures()).create_scene()


class SceneSampler:
    def __init__(self, rng: Generator, width: int, height: int, frames: int, textures: Textures) -> None:
        self.rng, self.width, self.height, self.frames, self.textures = rng, width, height, frames, textures
        self.modality = choose_item(rng, ("colour", "grey", "thermal", "night"), (78, 8, 6, 8))
        self.is_translucent = self.sample_bool(0.08)  # translucent actors are still foreground

    def sample_bool(self, fraction: float) -> bool:
        return self.rng.random() < fraction

    def sample_scale(self, low: float, high: float) -> float:
        return sample_log_uniform(self.rng, low, high)

    def create_scene(self) -> Scene:
        rng, camera = self.rng, self.sample_camera_motion()
        size = camera.background_size if camera else (self.width, self.height)
        environment = (
            create_clutter_background if self.sample_bool(0.5) else choose_item(rng, list(ENVIRONMENTS.values()))
        )
        background = environment(rng, *size, self.textures, self.sample_scale(1, max(1, 400 / self.width)))
        if environment is not create_clutter_background and self.sample_bool(0.4):
            add_clutter(rng, background, self.textures)
        scene = Scene(self.width, self.height, self.frames, background, camera=camera, sensor=self.sample_sensor())
        scene.shadow_model, scene.actors = self.sample_shadow_model(background), self.sample_actors(background)
        for _ in range(choose_item(rng, (0, 1, 3), (6, 2, 2))):  # static object-like shapes are background
            scene.bake_actors(self.sample_group(background, 0, self.sample_scale(10, self.height), 1), 0)
        self.add_wind(scene)
        self.add_light(scene)
        self.add_particles(scene)
        if self.sample_bool(0.7):
            interval = 1 if self.sample_bool(0.55) else int(self.sample_scale(12, 120))
            scene.codec = Codec(rng, self.sample_scale(1.5, 12) * (1 if interval == 1 else 1.6), interval)
        return scene

    def sample_camera_motion(self) -> Camera | None:
        rng, kind = self.rng, choose_item(self.rng, ("fixed", "shaking", "moving"), (72, 19, 9))
        if kind == "fixed":
            return None
        size = self.width, self.height, self.frames
        if kind == "shaking":
            shake, period = self.sample_scale(0.1, 6), self.sample_scale(1, 6)
            return Camera(
                rng, *size, shake=shake, period=period, is_intermittent=self.sample_bool(0.4), exposure=rng.random()
            )
        pans, zooms = choose_item(rng, ((1, 0), (0, 1), (1, 1)))
        pan, zoom = pans * self.width * self.sample_scale(0.1, 0.8), self.sample_scale(1.1, 2) ** zooms
        return Camera(rng, *size, pan=pan, zoom=zoom, move=self.sample_scale(8, 120), rest=self.sample_scale(20, 200))

    def sample_sensor(self) -> Sensor:
        rng, frames, night = self.rng, self.frames, self.modality == "night"
        contrast = self.sample_scale(0.35, 0.8) if night else rng.uniform(0.65, 1.4)
        exposure = rng.normal(0, 0.05, 3) + np.zeros((frames, 1))
        if self.sample_bool(0.25):  # Lights are switched.
            levels = rng.normal(0, self.sample_scale(0.1, 0.55), (8, 1)) + rng.normal(0, 0.03, (8, 3))
            exposure += generate_step_signal(rng, frames, self.sample_scale(40, 250), self.sample_scale(1, 25), levels)
        if self.sample_bool(0.25):  # Auto-exposure and white balance oscillate.
            amplitude = generate_smooth_noise(rng, frames, self.sample_scale(8, 100)) * self.sample_scale(0.01, 0.2)
            exposure += np.outer(amplitude, rng.normal(1, 0.2, 3))
        if self.sample_bool(0.1):  # Lamps flicker.
            exposure += rng.normal(0, self.sample_scale(0.003, 0.025), (frames, 1))
        saturation = 0.0 if self.modality in ("grey", "thermal") else rng.uniform(0.4, 1.25)
        tones = np.array([[saturation, rng.normal(0, 0.25)]])
        if self.sample_bool(0.05):  # A new tone curve, or infrared.
            tones = np.array([tones[0], [saturation * self.sample_bool(0.4), rng.uniform(-0.6, 0.8)]])
            tones = generate_step_signal(rng, frames, self.sample_scale(80, 300), self.sample_scale(1, 6), tones)
        noise = self.sample_scale(2, 12) if night else self.sample_scale(0.4, 5.5)
        return Sensor(
            rng,
            self.width,
            frames,
            blur=choose_item(rng, (0, self.sample_scale(0.05, 1), rng.uniform(-0.25, 0)), (2, 6, 1.5)),
            noise=noise,
            colour_noise=noise * rng.uniform(0, 0.9),
            grain=choose_item(rng, (0.25, 1, 1.4, 2), (4, 3, 2, 1)),
            gain=contrast * np.exp(exposure),
            offset=rng.uniform(-5, 12) if night else (1 - contrast) * rng.uniform(20, 130),
            saturation=tones[:, 0],
            grey=rng.dirichlet((3, 3, 2)) if self.sample_bool(0.3) else LUMA,
            tone_curve=np.clip(tones[:, 1], -0.8, 0.8),
        )

    def sample_shadow_model(self, background: Background) -> ShadowModel:
        rng, indoors = self.rng, background.indoors
        reflection = self.sample_scale(0.06, 0.35) * self.sample_bool(
            0.35 if indoors or background.water.any() else 0.06
        )
        if self.modality == "thermal" or self.is_translucent or self.sample_bool(0.25):
            return ShadowModel(reflection=reflection)
        is_hard = self.sample_bool(0.15 if indoors else 0.65)
        gain = rng.uniform(0.12, 0.7) if is_hard else rng.uniform(0.55, 0.92)
        attenuation = light.compute_shadow_attenuation(gain, rng.normal(0, 0.02) if indoors else rng.uniform(0, 0.14))
        length, angle = self.sample_scale(0.15, 2.5), rng.uniform(0, 2 * math.pi)
        softness = self.sample_scale(0.005, 0.06) if is_hard else self.sample_scale(0.05, 0.4)
        upright = rng.uniform(0.4, 1) * self.sample_bool(0.45 if indoors else 0.08)
        contact = rng.uniform(0.1, 0.75) * self.sample_bool(0.55)
        return ShadowModel(
            attenuation, length * math.cos(angle), length * math.sin(angle), softness, reflection, upright, contact
        )

    def add_wind(self, scene: Scene) -> None:
        rng, background, sample_scale = self.rng, scene.background, self.sample_scale
        if not background.foliage.any() and self.sample_bool(0.15):  # Other surfaces move too: curtains, flags.
            background.foliage = light.create_oval_mask(rng, background, self.width * sample_scale(0.15, 0.8), 0.4)
        if background.foliage.any() and self.sample_bool(0.85):
            amplitude = sample_scale(0.3, 7)
            sway = wind.create_foliage_effect(
                rng,
                background,
                self.frames,
                amplitude=amplitude,
                branch_size=sample_scale(8, 30) + 4 * amplitude,
                period=sample_scale(3, 25),
                flutter=sample_scale(0.15, 1.3),
                leaf_size=sample_scale(1.4, 5),
                flicker=sample_scale(0.01, 0.25),
                gusts=rng.random(),
            )
            scene.background_effects.append(sway)
        if background.water.any():
            waves = wind.create_water_effect(
                rng,
                background,
                self.frames,
                amplitude=sample_scale(0.4, 4),
                size=sample_scale(1, 5),
                period=sample_scale(1.5, 12),
                flicker=sample_scale(0.05, 0.45),
                glint=rng.random() * self.sample_bool(0.4),
                flow=rng.normal(0, 0.5),
            )
            scene.background_effects.append(waves)
        if self.sample_bool(0.03):
            air = wind.Shimmer(
                rng, background, amplitude=sample_scale(0.3, 1.3), size=sample_scale(5, 25), period=sample_scale(1, 5)
            )
            scene.foreground_effects.append(air)

    def add_light(self, scene: Scene) -> None:
        rng, background, sample_scale = self.rng, scene.background, self.sample_scale
        if not background.indoors and self.sample_bool(0.18):
            clouds = light.Clouds(
                rng,
                background,
                gain=rng.uniform(0.5, 0.9),
                size=sample_scale(25, 128),
                sharpness=sample_scale(0.3, 1.5),
                speed=sample_scale(0.1, 2.5) * choose_item(rng, (-1, 1)),
                cover=rng.uniform(-0.8, 0.5),
            )
            scene.foreground_effects.append(clouds)
        if not background.indoors and self.sample_bool(0.15):
            amount = light.create_oval_mask(rng, background, self.width * sample_scale(0.15, 0.7), 0.3)
            dapple = light.Dapple(
                rng,
                amount,
                gain=rng.uniform(0.35, 0.8),
                size=sample_scale(2, 10),
                period=sample_scale(4, 40),
                jitter=sample_scale(0.15, 1),
            )
            scene.foreground_effects.append(dapple)
        if self.sample_bool(0.12):
            amount = light.create_oval_mask(rng, background, self.width * sample_scale(0.3, 1.5), rng.uniform(0.3, 1))
            change = (sample_scale(0.45, 2.2) - 1) * rng.normal(1, 0.12, 3)
            levels = rng.permutation([0 * change, change])
            scene.foreground_effects.append(
                light.Lamp(
                    amount, generate_step_signal(rng, self.frames, sample_scale(30, 200), sample_scale(1, 40), levels)
                )
            )

    def add_particles(self, scene: Scene) -> None:
        rng, sample_scale, view = self.rng, self.sample_scale, scene.background.view
        outdoors, area = not scene.background.indoors, view.columns * view.rows
        if outdoors and self.sample_bool(0.14):
            snow = self.sample_bool(0.5)
            weather = particles.Precipitation(
                rng,
                view.columns,
                view.rows,
                count=1 + int(area * sample_scale(0.001, 0.008)),
                speed=sample_scale(1, 10) if snow else sample_scale(15, 50),
                length=sample_scale(0.5, 4) if snow else sample_scale(4, 16),
                radius=sample_scale(0.5, 1.6) if snow else sample_scale(0.3, 0.7),
                opacity=rng.uniform(0.25, 1),
            )
            scene.foreground_effects.append(weather)
        if outdoors and self.sample_bool(0.06):
            column, row = rng.uniform((0, 0.3), (1, 1.1)) * (view.columns, view.rows)
            fountain = particles.Fountain(rng, column, row, self.height * sample_scale(0.15, 0.8))
            (scene.background_effects if self.sample_bool(0.6) else scene.foreground_effects).append(fountain)
        if self.sample_bool(0.05):
            shade = choose_item(rng, (20, 240))
            scene.foreground_effects.append(
                particles.Insects(rng, radius=sample_scale(5, 25), interval=40, intensity=shade)
            )
        if self.sample_bool(0.15):
            margins = rng.integers(1, 7, 4) * (rng.random(4) < 0.5)
            scene.screen_effects.append(Margins(self.width, self.height, margins.tolist(), rng.uniform(0, 30)))
        if self.sample_bool(0.08):
            clock = particles.Clock(rng, self.width, self.height, size=sample_scale(4, 11), period=sample_scale(5, 30))
            scene.screen_effects.append(clock)

    def create_material_factory(self, behind: np.ndarray) -> MaterialFactory:
        """Return one actor's materials: random, camouflaged against the colour `behind`, or like its shadow."""
        rng, textured = self.rng, self.sample_scale(0.04, 1)
        camouflage = choose_item(rng, (0, 0.35, 0.9), (5, 4, 1))
        temperature = behind.mean() + rng.uniform(25, 140) * (
            1 if behind.mean() < 170 and self.sample_bool(0.85) else -1
        )

        def sample_material() -> Material:
            if self.is_translucent:
                return Material(rng.normal(128, 5, 3).tolist())
            if self.modality == "thermal":
                colour = np.full(3, temperature + rng.normal(0, 18))
            elif self.sample_bool(camouflage):
                gain = rng.uniform(0.35, 0.85) if self.sample_bool(0.4) else rng.normal(1.12, 0.22)
                colour = behind * gain + rng.normal(0, 5, 3)
            else:
                colour = sample_colour(rng, 1.3) * (0.3 if self.sample_bool(0.25) else 1)
            texture = textured * rng.random() * (0.3 if self.modality == "thermal" else 1)
            return Material(
                np.clip(colour, 3, 270).tolist(), self.textures.choose_tile(rng), texture, rng.uniform(0, 0.35)
            )

        return sample_material

    def sample_body(self, kind: str, next_material: MaterialFactory) -> Body:
        if kind == "figure":
            motion = choose_item(self.rng, MOTIONS) if self.sample_bool(0.6) else "walking"
            return create_person(
                self.rng, next_material, motion, next_material() if self.modality == "thermal" else None
            )
        return {
            "vehicle": create_vehicle,
            "boat": create_boat,
            "animal": create_animal,
            "abstract": create_abstract_body,
        }[kind](self.rng, next_material)

    def sample_actors(self, background: Background) -> Sequence[Actor]:
        if self.sample_bool(0.12):
            return []
        rng, actors = self.rng, []
        median_height = self.sample_scale(
            *choose_item(rng, ((3, 8), (8, self.height), (35, self.height)), (15, 60, 25))
        )
        median_speed = self.sample_scale(0.4, 6)
        interval = self.sample_scale(18, 250) * (median_height / 20) ** 0.4 / median_speed**0.6
        arrivals = rng.uniform(0, self.frames, max(1, round(self.frames / interval))).tolist()
        for arrival_time in arrivals + [0.0] * choose_item(rng, (0, 1, 3), (45, 40, 15)):
            height = (
                self.sample_scale(3, 2 * self.height)
                if self.sample_bool(0.2)
                else median_height * self.sample_scale(0.7, 1.4)
            )
            actors += self.sample_group(
                background, arrival_time, height, median_speed * self.sample_scale(0.5, 2) * (height / 30) ** 0.3
            )
        if self.sample_bool(0.12):  # Something passes close to the lens.
            height = self.sample_scale(1, 4) * self.height
            actors += self.sample_group(
                background, rng.uniform(0.4, 0.9) * self.frames, height, self.sample_scale(2, 12)
            )
        return actors

    def sample_group(self, background: Background, arrival_time: float, height: float, speed: float) -> list[Actor]:
        """Sample one actor, or a convoy or crowd, about `height` pixels high and at `speed` pixels a frame."""
        rng, view = self.rng, background.view
        kind = choose_item(rng, ("figure", "vehicle", "animal", "abstract", "boat"), (38, 33, 7, 19, 3))
        kind = (
            "abstract" if (height < 6 or self.is_translucent) and self.sample_bool(0.7) else kind
        )  # thin capsules would vanish
        column = view.columns * rng.uniform(0.1, 0.9)
        row = rng.uniform(max(view.horizon + 0.15 * view.rows, 0.1 * view.rows), view.rows) + height * rng.uniform(
            0, 0.5
        )
        (lateral_m, distance_m), heading = view.unproject_pixel(column, row), rng.uniform(0, 2 * math.pi)
        if self.sample_bool(0.4):
            heading = choose_item(rng, (0, math.pi)) + rng.normal(0, 0.2)
        if background.routes and self.sample_bool(0.5):
            traffic, lateral_m, distance_m, heading = choose_item(rng, background.routes)
            kind, distance_m = {"foot": "figure", "road": "vehicle", "water": "boat"}[traffic], max(distance_m, 2)
        column, row, scale = view.project_point(lateral_m, distance_m)
        tilt = min(view.height / distance_m, 1.5)
        # Heading away from a low camera covers few pixels, so the speed is partly compensated.
        ground_speed = speed / scale / max(math.hypot(math.cos(heading), math.sin(heading) * tilt), 0.4)
        pause = (self.sample_scale(10, 600) if arrival_time else self.sample_scale(10, 300)) * self.sample_bool(
            0.4 if arrival_time else 0.7
        )
        count = int(self.sample_scale(2, 7)) if self.sample_bool(0.15) and height < 0.45 * self.height else 1
        exposure, beam = (
            rng.uniform(0, 0.8),
            self.sample_scale(0.15, 0.7) * (self.modality == "night" and kind == "vehicle"),
        )
        actors, behind = [], 0.0
        for n in range(count):
            body = self.sample_body(kind, self.create_material_factory(background.get_colour(column, row - height / 2)))
            size = height / scale / max(body.height, math.sqrt(body.height * body.length) * (1 + tilt / 2))
            lateral_offset = rng.normal(0, 0.6) * size * (n > 0)
            offset = complex(-behind, lateral_offset) * complex(math.cos(heading), math.sin(heading))
            behind += size * body.length * rng.uniform(1.1, 2.5)
            is_rigid = kind in ("vehicle", "boat")
            path = GroundPath(
                lateral_m=lateral_m + offset.real,
                distance_m=max(distance_m + offset.imag, 0.3 * distance_m),
                heading=heading,
                speed=ground_speed * (1.5 if is_rigid else self.sample_scale(0.9, 1.1)),
                pause=pause,
                arrival_time=arrival_time or -0.3 * pause,
                turn=0 if is_rigid or not pause else rng.normal(0, 1.5) * self.sample_bool(0.5),
                idle_motion=self.sample_scale(0.01, 0.25) * self.sample_bool(0.7),
                lateral_deviation=0 if is_rigid else 0.3 * rng.random() ** 2,
            )
            actors.append(
                Actor(rng, body, path, view, self.frames, self.textures, size=size, exposure=exposure, beam=beam)
            )
            if self.is_translucent:
                actors[-1].blend = create_translucent_blend(
                    self.sample_scale(0.25, 0.8) * choose_item(rng, (1, -1), (2, 1))
                )
        return actors

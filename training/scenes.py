"""The distribution of training scenes: that of `random_scene`, with photographs, sprites, night and weather added."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from training import effects, photographs
from training.assets import Assets
from training.night import LitVehicle, NightLighting, sample_ambient_tint
from training.recorder import Recorder
from training.sprites import SpriteActor, sample_sprite
from unstill.synthetic.actors.actor import Actor
from unstill.synthetic.actors.body import Body, MaterialFactory
from unstill.synthetic.actors.compositor import Drawable, ShadowModel
from unstill.synthetic.backgrounds.background import Background
from unstill.synthetic.backgrounds.clutter import add_clutter, create_clutter_background
from unstill.synthetic.backgrounds.environments import ENVIRONMENTS
from unstill.synthetic.effects import light, particles, wind
from unstill.synthetic.effects.sensor import Codec, Sensor
from unstill.synthetic.random_utils import choose_item, sample_colour, sample_log_uniform
from unstill.synthetic.sampler import SceneSampler
from unstill.synthetic.scene import Scene

THEMES = {
    "drawn": 22, "general": 10, "shadows": 15, "night": 15, "water": 11, "fountain": 9, "weather": 5, "light": 9,
    "foliage": 5, "thermal": 4, "plain": 4, "turbulence": 1,
}  # fmt: skip
"""The relative frequency of each theme. "drawn" is `random_scene` itself."""


def create_recorder(rng: Generator, assets: Assets, width: int, height: int, theme: str) -> Recorder:
    """Sample a scene of `theme` and a recorder for it. Large frames are often upsampled, as soft footage is."""
    is_upsampled = rng.random() < np.interp(width, (160, 448), (0.1, 0.5))
    scale = sample_log_uniform(rng, 1.2, np.interp(width, (160, 448), (1.8, 3.2))) if is_upsampled else 1
    stride = choose_item(rng, (1, 2, 4, 12), (78, 10, 7, 5))
    frame_count = stride * int(sample_log_uniform(rng, 28, 130))
    arguments = rng, round(width / scale), round(height / scale), frame_count
    sampler = (
        SceneSampler(*arguments, assets.textures) if theme == "drawn" else TrainingSampler(*arguments, assets, theme)
    )
    return Recorder(rng, sampler.create_scene(), width, height, stride, is_thermal=theme == "thermal")


class TrainingSampler(SceneSampler):
    def __init__(self, rng: Generator, width: int, height: int, frames: int, assets: Assets, theme: str) -> None:
        super().__init__(rng, width, height, frames, assets.textures)
        self.assets, self.theme = assets, theme
        self.modality = "thermal" if theme == "thermal" else choose_item(rng, ("colour", "grey"), (4, 1))
        self.is_translucent = theme == "general" and self.sample_bool(0.06)
        self.is_traffic = self.sample_bool({"night": 0.8, "shadows": 0.6}.get(theme, 0.15))
        is_distant = self.sample_bool(0.85 if theme == "night" else 0.5)
        self.max_actor_height = self.sample_scale(0.12, 0.5) * max(height, 170) if is_distant else math.inf

    def create_scene(self) -> Scene:
        rng, camera = self.rng, self.sample_camera_motion() if self.sample_bool(0.8) else None
        background = self.sample_background(*(camera.background_size if camera else (self.width, self.height)))
        scene = Scene(self.width, self.height, self.frames, background, camera=camera, sensor=self.sample_sensor())
        scene.shadow_model = self.sample_shadow_model(background)
        for _ in range(choose_item(rng, (0, 1, 3), (5, 3, 2))):  # static object-like shapes are background
            scene.bake_actors(self.sample_group(background, 0, self.sample_scale(10, self.height), 1), 0)
        weights = (2, 5, 3) if self.is_traffic else (11, 6, 3)
        actor_lists = (self.sample_actors(background) for _ in range(choose_item(rng, (1, 2, 4), weights)))
        scene.actors = list(itertools.chain.from_iterable(actor_lists))
        if self.theme != "plain":
            self.add_wind(scene)
            self.add_particles(scene)
        self.add_light(scene)
        self.add_theme(scene)
        if self.sample_bool(0.6 if self.theme == "light" else 0.2):
            scene.foreground_effects.append(effects.AutoExposure(rng))
        if self.sample_bool(0.12):
            scene.codec = Codec(rng, self.sample_scale(1.5, 12))
        return scene

    def sample_background(self, width: int, height: int) -> Background:
        rng, images = self.rng, self.assets.photographs
        is_plain = self.theme == "plain" or self.sample_bool(
            {"night": 0.4, "shadows": 0.5, "water": 0.3, "weather": 0.3}.get(self.theme, 0.05)
        )
        if is_plain or self.sample_bool(0.5):
            background = photographs.create_photographic_background(
                rng, width, height, images, self.textures, is_plain=is_plain
            )
        else:
            create = create_clutter_background if self.sample_bool(0.3) else choose_item(rng, [*ENVIRONMENTS.values()])
            background = create(rng, width, height, self.textures, self.sample_scale(1, max(1, 400 / self.width)))
            if self.sample_bool(0.7):
                photographs.add_photographic_detail(rng, background, images)
        if self.sample_bool(0.25):
            add_clutter(rng, background, self.textures)
        return background

    def sample_sensor(self) -> Sensor:
        if self.sample_bool(0.04):  # Rendered or heavily denoised footage.
            return Sensor(self.rng, self.width, self.frames)
        if self.theme == "night" and self.sample_bool(0.6):
            noise, is_colour = self.sample_scale(1, 8), self.modality == "colour"
            return Sensor(
                self.rng,
                self.width,
                self.frames,
                blur=self.sample_scale(0.1, 1.2),
                noise=noise,
                colour_noise=noise * self.rng.uniform(0.3, 1.5),
                grain=choose_item(self.rng, (0.25, 1, 2, 3)),
                offset=self.rng.uniform(-5, 25),
                saturation=self.rng.uniform(0.5, 1.2) * is_colour,
                tone_curve=self.rng.uniform(0, 0.6),
            )
        return super().sample_sensor()

    def sample_shadow_model(self, background: Background) -> ShadowModel:
        if self.theme != "shadows":
            return super().sample_shadow_model(background)
        rng, length, angle = self.rng, self.sample_scale(0.7, 4), self.rng.uniform(0, 2 * math.pi)
        depth = light.compute_shadow_attenuation(rng.uniform(0.15, 0.65), rng.uniform(0, 0.12))
        offsets = length * math.cos(angle), length * math.sin(angle)
        return ShadowModel(depth, *offsets, softness=self.sample_scale(0.005, 0.08), contact=0.5 * rng.random())

    def sample_body(self, kind: str, next_material: MaterialFactory) -> Body:
        if self.is_traffic and self.sample_bool(0.85):
            kind = "vehicle"
        elif self.theme == "water" and self.sample_bool(0.4):
            kind = "boat"
        return super().sample_body(kind, next_material)

    def sample_group(
        self, background: Background, arrival_time: float, height: float, speed: float
    ) -> Sequence[Drawable]:
        if height > (limit := min(self.max_actor_height, 40 if self.theme == "turbulence" else math.inf)):
            height = limit * self.sample_scale(0.4, 1)
        sprite_probability = 0.05 if self.is_traffic else 0.65 if self.theme == "plain" else 0.35
        if self.is_translucent or not self.sample_bool(sprite_probability):
            return super().sample_group(background, arrival_time, height, speed)
        rng, view = self.rng, background.view
        column, row = rng.uniform(0.1, 0.9, 2) * (view.columns, view.rows)
        behind = background.get_colour(column, row)
        # A large, uniform, darker patch is far more often a shadow than an object.
        is_flat = self.sample_bool(0.55 if self.theme in ("plain", "thermal", "water") else 0.08) and height < 60
        darker = behind * rng.uniform(0.08, 0.7)
        colours = sample_colour(rng, 1.3), behind + rng.uniform(12, 90) * rng.choice((-1, 1)), darker
        size = min(0.8 * height, 1.3 * self.height)
        sprite = sample_sprite(
            rng, self.assets, size, choose_item(rng, colours, (2, 1, 2 * is_flat)).clip(3, 255), is_flat
        )
        pause = self.sample_scale(10, 500) * self.sample_bool(0.45)
        timing = {"speed": speed, "arrival_time": arrival_time, "pause": pause}
        return [SpriteActor(rng, sprite, background.packed.shape, self.frames, complex(column, row), **timing)]

    def sample_region(self, background: Background) -> np.ndarray:
        """Return weights for the whole canvas, its lower part or an oval."""
        kind, shape = choose_item(self.rng, ("all", "lower", "oval"), (3, 5, 2)), background.packed.shape
        if kind == "lower":
            return photographs.sample_half_plane(self.rng, *shape, softness=self.sample_scale(1, 20))
        if kind == "oval":
            return light.create_oval_mask(self.rng, background, self.width * self.sample_scale(0.25, 0.8), 0.4)
        return np.ones(shape, np.float32)

    def add_theme(self, scene: Scene) -> None:
        """Add the effects of this scene's theme, and occasionally those of the others."""
        rng, background, shape = self.rng, scene.background, scene.background.packed.shape
        behind, in_front = scene.background_effects, scene.foreground_effects

        def should_add(theme: str, probability: float = 1) -> bool:
            return self.sample_bool(probability if self.theme == theme else 0.015)

        if should_add("water", 0.85):
            region = background.water if background.water.any() else self.sample_region(background)
            behind.append(effects.Waves(rng, region))
        if should_add("water", 0.25):
            behind.append(effects.Surf(rng, shape, self.frames))
        if should_add("fountain"):
            (in_front if self.sample_bool(0.7) else behind).append(effects.WaterJets(rng, shape, self.frames))
        if should_add("foliage", 0.75):
            in_front.append(effects.Branches(rng, shape, self.frames))
        if should_add("foliage", 0.3):
            in_front.append(effects.Strands(rng, shape, self.frames))
        if should_add("light", 0.35):  # Clouds in the sky, which is often overexposed.
            behind.append(effects.Vapour(rng, 1 - photographs.sample_half_plane(rng, *shape, softness=3)))
        if should_add("light", 0.9):
            luma = _get_green(background)
            (in_front if self.sample_bool(0.7) else behind).append(effects.LightChange(rng, luma, self.frames))
        if should_add("weather", 0.35):
            in_front.append(effects.Vapour(rng, 0.7 * self.sample_region(background)))
        if should_add("weather", 0.85) or (self.theme in ("water", "thermal", "turbulence") and self.sample_bool(0.3)):
            in_front.append(effects.Haze(rng, shape))
        if should_add("weather", 0.65):
            in_front.append(self.sample_precipitation(shape))
        if should_add("turbulence"):
            amplitude, size, period = self.sample_scale(0.5, 2.2), self.sample_scale(4, 20), self.sample_scale(1, 5)
            in_front.append(wind.Shimmer(rng, background, amplitude=amplitude, size=size, period=period))
        if self.theme == "night":
            self.add_night_lighting(scene)

    def sample_precipitation(self, shape: tuple[int, int]) -> particles.Precipitation:
        radius = self.sample_scale(0.4, 2.2)
        return particles.Precipitation(
            self.rng,
            *shape[::-1],
            count=1 + int(shape[0] * shape[1] * self.sample_scale(0.0005, 0.008) / radius),
            speed=self.sample_scale(4, 50),
            length=self.sample_scale(1, 14),
            radius=radius,
            opacity=self.rng.uniform(0.3, 1),
        )

    def add_night_lighting(self, scene: Scene) -> None:
        tint = sample_ambient_tint(self.rng)
        glare, wetness = self.sample_scale(0.3, 1.8), self.sample_scale(40, 350) * self.sample_bool(0.6)
        scene.actors = [
            LitVehicle(self.rng, actor, glare, wetness, tint) if _is_vehicle(actor) else actor  # type: ignore[arg-type]
            for actor in scene.actors
        ]
        vehicles = [actor for actor in scene.actors if isinstance(actor, LitVehicle)]
        scene.foreground_effects.append(
            NightLighting(self.rng, _get_green(scene.background), self.frames, vehicles, tint)
        )


def _get_green(background: Background) -> np.ndarray:
    return (background.packed >> 8 & 255).astype(np.float32)


def _is_vehicle(actor: Drawable) -> bool:
    return isinstance(actor, Actor) and actor.body.length > 3.5 and not actor.body.is_articulated

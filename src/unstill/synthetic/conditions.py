"""Create a test scene from an environment and the strength of each disturbance."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from numbers import Real

import numpy as np
from numpy.random import Generator

from unstill.core.errors import UsageError
from unstill.synthetic.actors.compositor import ShadowModel
from unstill.synthetic.backgrounds.background import Background
from unstill.synthetic.backgrounds.environments import ENVIRONMENTS
from unstill.synthetic.drawing.textures import get_default_textures
from unstill.synthetic.effects import wind
from unstill.synthetic.effects.camera import Camera
from unstill.synthetic.effects.light import Clouds, compute_shadow_attenuation
from unstill.synthetic.effects.particles import Precipitation
from unstill.synthetic.effects.sensor import Sensor
from unstill.synthetic.random_utils import generate_smooth_noise, generate_step_signal
from unstill.synthetic.scene import Scene


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """The strength of each disturbance, as described in `unstill.synth`. 0 disables it."""

    sway: float = field(default=0, metadata={"maximum": 10})
    shake: float = field(default=0, metadata={"maximum": 50})
    light: float = field(default=0, metadata={"maximum": 1})
    shadows: float = field(default=0, metadata={"maximum": 1})
    rain: float = field(default=0, metadata={"maximum": 10})
    noise: float = field(default=0, metadata={"maximum": 50})

    def __post_init__(self) -> None:
        for condition in fields(self):
            value, maximum = getattr(self, condition.name), condition.metadata["maximum"]
            if not (isinstance(value, Real) and 0 <= float(value) <= maximum):
                raise UsageError(f"{condition.name} must be a number from 0 to {maximum}, not {value!r}.")


def create_empty_scene(
    seed: int,
    environment: str | Callable[[int, int], Background],
    size: tuple[int, int],
    frames: int,
    fps: float,
    conditions: Conditions,
) -> Scene:
    """Create a scene without actors. `environment` is a name, or a function from (width, height) to a background.

    Each component has its own generator, so changing one condition does not change the others.
    """
    environment_rng, camera_rng, wind_rng, light_rng, rain_rng, sensor_rng = np.random.default_rng(seed).spawn(6)
    camera = Camera(camera_rng, *size, frames, shake=conditions.shake, period=fps / 10) if conditions.shake else None
    background_size = camera.background_size if camera else size
    background = (
        ENVIRONMENTS[environment](environment_rng, *background_size, get_default_textures(), 1)
        if isinstance(environment, str)
        else environment(*background_size)
    )
    scene, unit = Scene(*size, frames, background, camera=camera), size[1] / 240
    if conditions.sway:
        _add_wind(wind_rng, scene, fps, conditions.sway, unit)
    if conditions.shadows:
        indoors = background.indoors
        depth = compute_shadow_attenuation(1 - conditions.shadows, 0 if indoors else 0.06)
        scene.shadow_model = ShadowModel(
            depth, 0.85, -0.4, softness=0.12 if indoors else 0.02, reflection=0.12 * background.water.any()
        )
    gain = np.ones(frames)
    if conditions.light:
        levels = conditions.light * np.array([0, -0.6, 0, 0.35])
        gain = generate_step_signal(light_rng, frames, 4 * fps, fps / 10 if background.indoors else 2 * fps, levels)
        gain = np.exp(gain + 0.06 * conditions.light * generate_smooth_noise(light_rng, frames, 2 * fps))
        if not background.indoors:
            cloud = {"gain": 1 - 0.45 * conditions.light, "size": 70 * unit, "speed": 25 * unit / fps, "cover": -0.3}
            scene.foreground_effects.append(Clouds(light_rng, background, sharpness=0.6, **cloud))
    if conditions.rain:
        view, count = background.view, round(conditions.rain * 200 * size[0] / size[1]) + 1
        drops = {"speed": 700 * unit / fps, "length": 9 * unit, "radius": 0.35 * unit, "opacity": 0.55}
        scene.foreground_effects.append(Precipitation(rain_rng, view.columns, view.rows, count=count, **drops))
    scene.sensor = Sensor(sensor_rng, size[0], frames, blur=0.08, noise=conditions.noise, gain=gain[:, None])
    return scene


def _add_wind(rng: Generator, scene: Scene, fps: float, strength: float, unit: float) -> None:
    background, frames, flicker = scene.background, scene.frames, 0.04 * strength**0.5
    if background.foliage.any():
        leaves = {"flutter": 0.3 * unit * strength**0.5, "leaf_size": 3 * unit, "flicker": flicker, "gusts": 0.4}
        branches = {"amplitude": 1.2 * unit * strength, "branch_size": 28 * unit, "period": 0.5 * fps}
        scene.background_effects.append(wind.create_foliage_effect(rng, background, frames, **branches, **leaves))
    if background.water.any():
        ripples = {"amplitude": unit * strength, "size": 1.5 * unit, "period": 0.25 * fps, "flicker": 2 * flicker}
        scene.background_effects.append(wind.create_water_effect(rng, background, frames, **ripples))

"""A jointed person, in the seven motions of Samuel's comparison."""

import numpy as np
from numpy.random import Generator

from unstill.synthetic.actors.body import Body, MaterialFactory, MotionState
from unstill.synthetic.drawing.geometry import Material, ShapeList
from unstill.synthetic.random_utils import choose_item, smoothstep

# Angles in radians, forward of straight down: the trunk's lean, then left and right thigh, shin, upper arm and forearm.
_SEATED = (0.1, 1.5, 1.45, 0.0, 0.1, 0.3, 0.3, 1.2, 1.2)
_POSES = {
    "drinking": (-0.08, 0, 0, 0, 0, 0, 1.0, 0.1, 3.3),
    "jogging": (0,) * 9,
    "picking-up": (1.25, 1.0, 0.7, -0.5, -0.7, 0.1, 0.3, 0.2, 0.3),
    "scratching": (0.05, 0, 0, 0, 0, 0, 2.2, 0.1, 4.2),
    "sitting-down": _SEATED,
    "standing-up": _SEATED,
    "walking": (0,) * 9,
}
MOTIONS = tuple(_POSES)

# The joints. Each pair is left, then right.
_HIP, _KNEE, _ANKLE, _TOE, _SHOULDER, _ELBOW, _HAND = range(0, 14, 2)
_PELVIS, _NECK, _FACE, _CROWN, _CHEST, _BACK, _JOINTS = range(14, 21)
_SKINS = (228, 182, 155), (200, 150, 118), (150, 104, 76), (96, 66, 50)
_HAIRS = (28, 24, 22), (28, 24, 22), (72, 50, 34), (160, 128, 80), (170, 168, 165)


def _compute_joint_angles(motion: str, state: MotionState) -> np.ndarray:
    is_jogging = motion == "jogging"
    phase = state.distance[:, None] * (2 * np.pi / (2.1 if is_jogging else 1.4)) + (0, np.pi)
    swing, moving = np.sin(phase), state.moving[:, None]
    angles = np.empty((len(phase), 9))
    angles[:, 0] = 0.16 if is_jogging else 0.04
    angles[:, 1:3] = swing * (0.6 if is_jogging else 0.38) + 0.1
    angles[:, 3:5] = angles[:, 1:3] - (1.3 if is_jogging else 0.8) * np.maximum(np.cos(phase + 0.5), 0) - 0.1
    angles[:, 5:7] = swing * (-0.6 if is_jogging else -0.35)
    angles[:, 7:9] = angles[:, 5:7] + (1.5 if is_jogging else 0.35)
    angles *= moving
    rise = 1 - state.moving if motion == "standing-up" else smoothstep(4 * state.pause_progress)
    pose_weight = (
        rise * smoothstep(4 - 4 * state.pause_progress)
        if motion != "sitting-down"
        else rise * smoothstep(10 - 10 * state.pause_progress)
    )
    angles += np.multiply.outer(pose_weight, _POSES[motion])
    if motion == "scratching":
        angles[:, 8] += 0.2 * pose_weight * np.sin(50 * state.pause_progress)
    return angles + np.multiply.outer(state.idle_motion, (0.25, 0.1, -0.1, 0.1, -0.1, 1, -0.6, 3, 2))


def _compute_pose(motion: str, girth: float, state: MotionState) -> np.ndarray:
    angles = _compute_joint_angles(motion, state).astype(np.float32).T
    # A point of the side view is a complex number: forward, and up.
    bones = np.sin(angles) - 1j * np.cos(angles)
    trunk, side = bones[0].conj(), np.zeros((_JOINTS, len(angles[0])), np.complex64)
    side[_KNEE : _KNEE + 2] = 0.44 * bones[1:3]
    side[_ANKLE : _ANKLE + 2] = side[_KNEE : _KNEE + 2] + 0.43 * bones[3:5]
    side[_TOE : _TOE + 2] = side[_ANKLE : _ANKLE + 2] + 0.14j * bones[3:5]
    side[_SHOULDER : _SHOULDER + 2] = 0.45 * trunk
    side[_ELBOW : _ELBOW + 2] = 0.45 * trunk + 0.28 * bones[5:7]
    side[_HAND : _HAND + 2] = side[_ELBOW : _ELBOW + 2] + 0.3 * bones[7:9]
    side[_PELVIS:] = np.multiply.outer((0.06, 0.5, 0.68 - 0.025j, 0.715 + 0.012j, 0.3 - 0.07j, 0.3 + 0.15j), trunk)
    points = np.empty((side.shape[1], _JOINTS, 3), np.float32)
    points[..., 0], points[..., 2] = side.real.T, (side.imag + 0.05 - side[_ANKLE : _ANKLE + 2].imag.min(axis=0)).T
    widths = np.array([0.075, 0.09, 0.09, 0.11, 0.14, 0.22, 0.22]) * girth
    points[..., 1] = np.concatenate([np.outer(widths, (1, -1)).ravel(), np.zeros(_JOINTS - _PELVIS)])
    return points


def create_person(
    rng: Generator, next_material: MaterialFactory, motion: str = "walking", skin: Material | None = None
) -> Body:
    """Create a person. All motions but walking and jogging take place during the actor's pause."""
    top, trousers, extra = next_material(), next_material(), next_material()
    hair, shoes = (
        Material(choose_item(rng, _HAIRS), shading=0.2) if skin is None else skin.with_gain(0.8) for _ in range(2)
    )
    skin = skin or Material(choose_item(rng, _SKINS), shading=0.18)
    girth, shapes = rng.uniform(0.9, 1.3), ShapeList(_JOINTS)
    sleeve, shin = (skin if rng.random() < 0.3 else top), (skin if rng.random() < 0.15 else trousers)
    coat = rng.random() < 0.2
    for n in 0, 1:
        light = 1 - 0.12 * n
        shapes.add_bone(_ANKLE + n, _TOE + n, 0.05, 0.04, shoes)
        shapes.add_bone(_KNEE + n, _ANKLE + n, 0.068 * girth, 0.048 * girth, shin.with_gain(light))
        shapes.add_bone(
            _HIP + n,
            _KNEE + n,
            0.095 * girth,
            (0.11 if coat else 0.07) * girth,
            top if coat else trousers.with_gain(light),
        )
        shapes.add_bone(_SHOULDER + n, _PELVIS, 0.085 * girth, 0.135 * girth, top)
        shapes.add_bone(_SHOULDER + n, _ELBOW + n, 0.058 * girth, 0.046 * girth, top.with_gain(0.88))
        shapes.add_bone(_ELBOW + n, _HAND + n, 0.045 * girth, 0.034 * girth, sleeve.with_gain(0.92))
        shapes.add_bone(_HAND + n, _HAND + n, 0.042, 0.042, skin)
    shapes.add_bone(_NECK, _FACE, 0.045, 0.045, skin.with_gain(0.8))
    shapes.add_bone(_NECK, _PELVIS, 0.075 * girth, 0.12 * girth, top)
    shapes.add_bone(_CROWN, _CROWN, 0.105, 0.105, hair)
    shapes.add_bone(_FACE, _FACE, 0.09, 0.09, skin)
    if rng.random() < 0.5:
        joint, radius = choose_item(rng, ((_CHEST, 0.08), (_BACK, 0.15), (_HAND, 0.14)))
        shapes.add_bone(joint, joint, radius, radius, extra)
    speed = 2.8 if motion == "jogging" else 1.35
    return Body(shapes.parts, lambda state: _compute_pose(motion, girth, state), 1.75, 0.9, speed, is_articulated=True)

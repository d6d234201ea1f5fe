"""Animals and abstract bodies."""

import numpy as np
from numpy.random import Generator

from unstill.synthetic.actors.body import Body, MaterialFactory, MotionState
from unstill.synthetic.drawing.geometry import ShapeList
from unstill.synthetic.random_utils import sample_log_uniform


def _create_oscillating_body(
    shapes: ShapeList, oscillations: np.ndarray, stride: float, size: tuple[float, float], is_articulated: bool
) -> Body:
    """Create a body whose points oscillate with its stride. `oscillations` holds complex amplitudes per axis."""
    points = shapes.points

    def compute_pose(state: MotionState) -> np.ndarray:
        phase = state.distance * (2 * np.pi / stride)
        sin, cos = state.moving * np.sin(phase) + 2 * state.idle_motion, state.moving * np.cos(phase)
        return (points + sin[:, None, None] * oscillations.real + cos[:, None, None] * oscillations.imag).astype(
            np.float32
        )

    return Body(shapes.parts, compute_pose, *size, speed=1.5, is_articulated=is_articulated)


def create_animal(rng: Generator, next_material: MaterialFactory) -> Body:
    """Create a quadruped, from cat to deer proportions."""
    back, half, girth = rng.uniform(0.35, 0.7), rng.uniform(0.22, 0.42), rng.uniform(0.1, 0.19)
    coat, shapes = next_material(), ShapeList()
    oscillations: list[tuple[complex, complex, complex]] = []
    head = (half + 0.2, 0, back + rng.uniform(-0.1, 0.35))
    for x, y, phase in (half, 1, 1), (half, -1, -1), (-half, 1, -1j), (-half, -1, 1j):
        shapes.add_capsule(
            (x, 0.6 * y * girth, back), (x, 0.6 * y * girth, 0.03), 0.45 * girth, coat.with_gain(0.85), 0.4
        )
        oscillations += [(0, 0, 0), (0.35 * back * phase, 0, 0.03j * phase)]
    shapes.add_capsule((-half, 0, back), (half, 0, back), girth, coat, rng.uniform(0.9, 1.2))
    shapes.add_capsule((half, 0, back), head, 0.7 * girth, coat, 0.7)
    shapes.add_capsule(
        head, (head[0] + 0.16, 0, head[2] - 0.05), 0.62 * girth, coat if rng.random() < 0.6 else next_material(), 0.5
    )
    shapes.add_capsule((-half - 0.8 * girth, 0, back), (-half - 0.35, 0, back + rng.uniform(-0.3, 0.3)), 0.03, coat)
    nod = (0, 0.03, 0.05)
    oscillations += [(0, 0, 0), (0, 0, 0), (0, 0, 0), nod, nod, nod, (0, 0, 0), (0, 0.1, 0.05j)]
    return _create_oscillating_body(
        shapes, np.array(oscillations, complex), 1.6 * back, (back + 0.3, 2 * half + 0.7), is_articulated=True
    )


def create_abstract_body(rng: Generator, next_material: MaterialFactory) -> Body:
    """Create a box or blob with patches and limbs, so that a trained model learns no particular shape."""
    shapes, half, main = ShapeList(), sample_log_uniform(rng, 0.2, 1), next_material()
    half_width = sample_log_uniform(rng, 0.2, 0.6)
    if rng.random() < 0.45:
        faces = shapes.add_box(
            (-half, -half_width, 0), (half, half_width, 1), main, rng.uniform(0, 0.7, 3) * min(half, half_width)
        )
        for _ in range(rng.integers(6)):
            span = np.sort(rng.random((2, 2))).ravel().tolist()
            shapes.add_inset(faces[rng.integers(5)], span, next_material(), 0.1 * rng.random())
    else:
        for n in range(rng.integers(1, 6)):
            radius = rng.uniform(0.15, 0.45) / (1 + 0.3 * n)
            start, end = rng.uniform((-half, -half_width, radius), (half, half_width, 1 - radius), (2, 3)) * (
                0.7,
                0.5,
                1,
            )
            shapes.add_capsule(
                start, end, radius, main if n == 0 or rng.random() < 0.4 else next_material(), rng.uniform(0.6, 1.2)
            )
    fixed_point_count = len(shapes.points)
    for _ in range(rng.integers(6) * (rng.random() < 0.6)):
        end = rng.uniform((-half - 0.3, -half_width - 0.3, 0), (half + 0.3, half_width + 0.3, 1.2))
        shapes.add_capsule(
            (0, 0, 0.5), end, sample_log_uniform(rng, 0.03, 0.14), main if rng.random() < 0.5 else next_material(), 0.7
        )
    oscillations = np.zeros(shapes.points.shape, complex)
    tips = oscillations[fixed_point_count + 1 :: 2]
    tips += rng.normal(0, 0.12, tips.shape) + 1j * rng.normal(0, 0.12, tips.shape)
    return _create_oscillating_body(
        shapes, oscillations, rng.uniform(0.7, 2.5), (1, 2 * max(half, half_width) + 0.4), is_articulated=False
    )

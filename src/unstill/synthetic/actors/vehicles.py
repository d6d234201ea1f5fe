"""Cars, vans, lorries and boats."""

from numpy.random import Generator

from unstill.synthetic.actors.body import Body, MaterialFactory
from unstill.synthetic.drawing.geometry import Material, ShapeList
from unstill.synthetic.random_utils import choose_item, sample_log_uniform

_TYRE, _HUB = Material((18, 18, 20)), Material((130, 132, 136))


def create_vehicle(rng: Generator, next_material: MaterialFactory) -> Body:
    """A car, a van or a lorry, with large flat panels and windows of any darkness."""
    # Half its length, the heights of its waist and roof, then where its cabin starts and ends, and how that slopes.
    half, waist, roof, start, end, back, front = choose_item(
        rng,
        [
            (2.15, 0.88, 1.42, -0.75, 0.48, 0.55, 0.7),
            (1.95, 0.9, 1.5, -0.98, 0.5, 0.35, 0.7),
            (2.4, 1.1, 1.95, -1, 0.7, 0.08, 0.55),
            (4.2, 1.5, 3.0, -1, 1, 0.02, 0.15),
        ],
        (4, 3, 2, 1),
    )
    half_width, shapes, material = 0.72 + 0.11 * half, ShapeList(), next_material()
    material = material._replace(texture=0.35 * material.texture, shading=rng.uniform(0.03, 0.3))
    tint = sample_log_uniform(rng, 14, 130)
    glass = Material((0.88 * tint, tint, 1.12 * tint), 2, rng.uniform(0, 0.25), rng.uniform(-0.2, 0.5))
    axles = [(x * half, y) for x in (-0.62, 0.62) for y in (-1, 1)]
    shapes.add_box((-0.93 * half, -0.9 * half_width, 0.1), (0.93 * half, 0.9 * half_width, 0.35), _TYRE)
    for x, y in axles:
        shapes.add_capsule((x, y * (half_width - 0.25), 0.2), (x, y * (half_width - 0.25), 0.35), 0.22, _TYRE)
    body = shapes.add_box((-half, -half_width, 0.27), (half, half_width, waist), material, (0.08, 0.18, 0.05))
    for wall, lamp in (body[1], Material((235, 235, 220))), (body[3], Material((165, 30, 26))):
        shapes.add_inset(wall, (0.02, 0.98, 0, 0.25), material.with_gain(rng.uniform(0.2, 0.7)))
        shapes.add_inset(wall, (0.04, 0.24, 0.58, 0.85), lamp, 0.06)
        shapes.add_inset(wall, (0.76, 0.96, 0.58, 0.85), lamp, 0.06)
        shapes.add_inset(wall, (0.38, 0.62, 0.2, 0.4), Material((205, 205, 195)))
    shapes.add_inset(body[1], (0.3, 0.7, 0.52, 0.82), _TYRE)
    for x, y in axles:
        for radius, wheel_material in (0.34, _TYRE), (0.18, _HUB):
            square = [
                (x + y * radius * u, y * half_width, 0.34 + radius * v) for u, v in ((1, -1), (-1, -1), (-1, 1), (1, 1))
            ]
            shapes.add_quad(square, wheel_material, 0.8 * radius, one_sided=True)
    low, high = (start * half + 0.08, 0.05 - half_width, waist), (end * half - 0.18, half_width - 0.05, roof)
    cabin = shapes.add_box(low, high, material if rng.random() < 0.85 else next_material(), (back, front, 0.16))
    panes = choose_item(rng, (2, 3, 5) if half > 3 else (2, 2, 3))
    for n in range(panes if half < 2.3 or rng.random() < 0.6 else 0):
        for wall in cabin[0], cabin[2]:
            shapes.add_inset(
                wall, (0.04 + 0.94 * n / panes, 0.02 + 0.94 * (n + 1) / panes, 0.08, 0.86), glass.with_gain(0.7), 0.05
            )
    for wall in cabin[1], cabin[3]:
        shapes.add_inset(wall, (0.06, 0.94, 0.08, 0.92), glass, 0.08)
    return Body.create_rigid(shapes, roof, 2 * half, 8)


def create_boat(rng: Generator, next_material: MaterialFactory) -> Body:
    """A small boat with a cabin, or with people in it."""
    half, shapes = rng.uniform(1.8, 3.2), ShapeList()
    hull = next_material()
    faces = shapes.add_box((-0.8 * half, -0.4, 0), (0.7 * half, 0.4, 0.5), hull, (-0.2 * half, -0.3 * half, -0.15))
    shapes.add_inset(faces[4], (0.08, 0.9, 0.15, 0.85), hull.with_gain(0.45), 0.2)
    if rng.random() < 0.4:
        cabin = shapes.add_box((-0.4 * half, -0.4, 0.5), (0.3 * half, 0.4, 1.3), next_material(), (0.05, 0.3, 0.05))
        for wall in cabin[:4]:
            shapes.add_inset(wall, (0.12, 0.88, 0.45, 0.85), Material((30, 38, 46)))
    else:
        for x in (-0.45 * half, 0.3 * half)[: rng.integers(1, 3)]:
            shapes.add_capsule((x, 0, 0.6), (x + 0.05, 0, 0.92), 0.18, next_material())
            shapes.add_capsule((x + 0.08, 0, 1.2), (x + 0.08, 0, 1.23), 0.1, Material((190, 145, 118), shading=0.3))
            shapes.add_capsule((x + 0.4, -0.2, 1.0), (x - 0.2, -0.8, 0), 0.03, Material((150, 120, 80)))
    return Body.create_rigid(shapes, 1.3, 2 * half, 1.6)

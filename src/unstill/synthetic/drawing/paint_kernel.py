"""Paint smooth-edged capsules and faces on a layer, and merge a layer into a canvas."""

import math

import numpy as np

from unstill.kernels import lanes
from unstill.kernels.arrays import WIDTH
from unstill.kernels.jit import inline_kernel, kernel
from unstill.kernels.lanes import Lanes, clamp
from unstill.kernels.planes import load_colours, store_colours
from unstill.synthetic.drawing import geometry
from unstill.synthetic.drawing.textures import DEVIATION

Box = tuple[int, int, int, int]
Edge = tuple[float, float, float, float]


@inline_kernel
def _transform_point(points: np.ndarray, index: float, matrix: np.ndarray) -> tuple[float, float]:
    x, y, z = points[int(index), 0], points[int(index), 1], points[int(index), 2]
    return matrix[0] * x + matrix[1] * y + matrix[2] * z + matrix[3], matrix[4] * x + matrix[5] * y + matrix[
        6
    ] * z + matrix[7]


@inline_kernel
def _compute_edge(x0: float, y0: float, x1: float, y1: float, side: float, transform: np.ndarray) -> Edge:
    """The distance inside an edge as a x + b y + c, and how fast coverage rises with it."""
    length = math.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2) + 1e-6
    a, b = side * (y0 - y1) / length, side * (x1 - x0) / length
    width = transform[geometry.SOFTNESS] + abs(a * transform[geometry.BLUR_X] + b * transform[geometry.BLUR_Y])
    return a, b, -a * x0 - b * y0, 1 / width


@inline_kernel
def _evaluate_edge(edge: Edge, x: Lanes, y: float, rounding: float) -> tuple[Lanes, Lanes, Lanes]:
    """The distance inside an edge, the coverage it allows, and its contribution to a rounded corner."""
    distance = x * edge[0] + (y * edge[1] + edge[2])
    corner = lanes.maximum(rounding - distance, 0.0)
    return distance, clamp(0.5 + distance * edge[3], 0.0, 1.0), corner * corner


@kernel
def paint_shapes(
    layer: np.ndarray, points: np.ndarray, parts: np.ndarray, transform: np.ndarray, tiles: np.ndarray
) -> Box:
    """Paint parts in order. Coverage adds up, so faces that share an edge leave no seam. Returns the box touched."""
    rows, columns, side = layer.shape[1], layer.shape[2], tiles.shape[2]
    scale, softness = transform[geometry.SCALE], transform[geometry.SOFTNESS]
    blur_x, blur_y = transform[geometry.BLUR_X], transform[geometry.BLUR_Y]
    box = columns, rows, 0, 0
    for index in range(len(parts)):
        part = parts[index]
        is_capsule, radius, end_radius = part[2] < 0, part[geometry.RADIUS] * scale, part[geometry.END_RADIUS] * scale
        x0, y0 = _transform_point(points, part[0], transform)
        x1, y1 = _transform_point(points, part[1], transform)
        x2, y2 = _transform_point(points, part[1 if is_capsule else 2], transform)
        x3, y3 = _transform_point(points, part[0 if is_capsule else 3], transform)
        area = ((x2 - x0) * (y3 - y1) - (x3 - x1) * (y2 - y0)) / 2
        if not is_capsule and (abs(area) < 1e-3 or (part[geometry.ONE_SIDED] and area > 0)):
            continue
        extent = (max(radius, end_radius) if is_capsule else 0) + (softness + abs(blur_x) + abs(blur_y)) / 2
        left = int(min(max(min(x0, x1, x2, x3) - extent, 0), columns)) & -WIDTH
        right = int(min(max(max(x0, x1, x2, x3) + extent + 1, 0), columns))
        top = int(min(max(min(y0, y1, y2, y3) - extent, 0), rows))
        bottom = int(min(max(max(y0, y1, y2, y3) + extent + 1, 0), rows))
        if left >= right or top >= bottom:
            continue
        box = min(box[0], left), min(box[1], top), max(box[2], right), max(box[3], bottom)
        winding = 1.0 if area > 0 else -1.0
        first, second = (
            _compute_edge(x0, y0, x1, y1, winding, transform),
            _compute_edge(x1, y1, x2, y2, winding, transform),
        )
        third, fourth = (
            _compute_edge(x2, y2, x3, y3, winding, transform),
            _compute_edge(x3, y3, x0, y0, winding, transform),
        )
        per_length = 1 / ((x1 - x0) ** 2 + (y1 - y0) ** 2 + 1e-6)
        per_depth = 2 / (abs(first[0] * x2 + first[1] * y2 + first[2]) + 1)
        colour = lanes.pack_channels(part[geometry.COLOUR], part[geometry.COLOUR + 1], part[geometry.COLOUR + 2])
        texture = (colour + 25.0) * (part[geometry.TEXTURE] / DEVIATION)
        tile = tiles[int(part[geometry.TILE])]
        tile_x, tile_y = int(part[0]) * 37 - int(x0), int(part[0]) * 91 - int(y0)
        for row in range(top, bottom):
            y = row + 0.5
            for column in range(left, right, WIDTH):
                x = lanes.iota() + (column + 0.5)
                if is_capsule:
                    along = clamp(((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) * per_length, 0.0, 1.0)
                    dx, dy = x - x0 - along * (x1 - x0), (y - y0) - along * (y1 - y0)
                    distance, thickness = lanes.sqrt(dx * dx + dy * dy) + 1e-3, radius + along * (end_radius - radius)
                    rise = distance / (distance * softness + abs(dx * blur_x + dy * blur_y))
                    coverage = clamp(0.5 + (thickness - distance) * rise, 0.0, 1.0)
                    coverage -= lanes.maximum(0.5 - (thickness + distance) * rise, 0.0)
                    light = (dx + dy) * (-0.7 / (radius + 0.5))
                else:
                    depth, cover_a, corner_a = _evaluate_edge(first, x, y, radius)
                    _, cover_b, corner_b = _evaluate_edge(second, x, y, radius)
                    _, cover_c, corner_c = _evaluate_edge(third, x, y, radius)
                    _, cover_d, corner_d = _evaluate_edge(fourth, x, y, radius)
                    coverage = lanes.maximum(cover_a + cover_c - 1, 0.0) * lanes.maximum(cover_b + cover_d - 1, 0.0)
                    if radius > softness:
                        corner = lanes.sqrt(corner_a + corner_b + corner_c + corner_d)
                        coverage = lanes.minimum(coverage, 0.5 + (radius - corner) * (1 / softness))
                    light = depth * per_depth - 1
                if not lanes.any_of(coverage > 0):
                    continue
                offset, coverage = row * columns + column, lanes.maximum(coverage, 0.0) * part[geometry.OPACITY]
                new_colour = colour * (1 + clamp(light, -1.0, 1.0) * part[geometry.SHADING])
                if part[geometry.TEXTURE]:
                    new_colour += texture * load_colours(
                        tile, ((row + tile_y) & side - 1) * tile.shape[2] + (column + tile_x & side - 1)
                    )
                total = lanes.minimum(lanes.load(layer, offset + 3 * rows * columns) + coverage, 1.0)
                old_colour = load_colours(layer, offset)
                store_colours(
                    layer,
                    offset,
                    old_colour
                    + (lanes.maximum(new_colour, 0.0) - old_colour) * (coverage / lanes.maximum(total, 1e-6)),
                )
                lanes.store(layer, offset + 3 * rows * columns, total)
    return box


@kernel
def merge_layer(
    layer: np.ndarray,
    box: Box,
    canvas: np.ndarray,
    blend: np.ndarray,
    labels: np.ndarray,
    label: int,
    depth_rows: np.ndarray,
    base_row: float,
) -> None:
    """Move the `box` of `layer` to `canvas`, except where `depth_rows` exceeds `base_row`.

    `blend` is the opacity of each channel, then the weight of the layer's colour. A `label` of 0 is not written.
    """
    rows, columns = layer.shape[1], layer.shape[2]
    opacity = lanes.pack_channels(blend[0], blend[1], blend[2])
    for row in range(box[1], box[3]):
        for offset in range(row * columns + box[0], row * columns + box[2], WIDTH):
            coverage = lanes.load(layer, offset + 3 * rows * columns)
            if lanes.any_of(coverage > 0):
                lanes.store(layer, offset + 3 * rows * columns, lanes.splat(0.0))
                coverage = lanes.where(lanes.load(depth_rows, offset) > base_row, 0.0, coverage)
                old_colour = load_colours(canvas, offset)
                store_colours(
                    canvas,
                    offset,
                    old_colour + (load_colours(layer, offset) * blend[3] - old_colour) * (coverage * opacity),
                )
                if label:
                    lanes.store(
                        labels,
                        offset,
                        lanes.where(coverage > 0.5, lanes.as_ints(label), lanes.load_ints(labels, offset)),
                    )

"""The back-plate's whole regions, kept only where the frame difference shows that they move."""

from dataclasses import dataclass

import numpy as np

from unstill.kernels.arrays import as_read_only
from unstill.masks.cleanup import MAX_RADIUS, clean_in_place
from unstill.masks.regions import find_regions
from unstill.models.parameters import parameter
from unstill.models.plates.picture import get_image_layout
from unstill.models.plates.plate import Plate
from unstill.models.state import FrameBatch, Layout, State
lazy from unstill.models.plates.hybrid_kernel import measure_regions, update_history

_MAX_SECONDS = 86_400.0


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Hybrid(Plate):
    """Regions that differ from the plate, and that move or moved recently.

    Samuel proposes joining the two differences but gives no rule. A pixelwise AND would leave the subject hollow, and
    an OR would keep the swaying background, so whole regions are classified. Thin parts are removed first: leaves and
    ripples move too, and would merge with each other and with the subject.

    Examples
    --------
    The block on the left differs from the plate as much as the one on the right, but has stopped moving.

    >>> frames = np.zeros((30, 1, 8), np.uint8)
    >>> frames[:, 0, :2] = frames[-1, 0, 5:] = 200
    >>> Hybrid(plate=np.zeros((1, 8), np.uint8), hold=0.5).apply_batch(frames)[-1]
    array([[  0,   0,   0,   0,   0, 255, 255, 255]], dtype=uint8)
    """

    name = "hybrid"
    reads_neighbours = True

    motion_threshold: float = parameter(
        25.0, "Levels of change from the previous frame that count as motion.", low=0, high=255, search=(5, 80)
    )
    smallest: float = parameter(
        0.001, "Regions under this fraction of the frame are dropped.", low=0, high=1, search=(0.0001, 0.01)
    )
    thinnest: float = parameter(
        0.015, "Parts thinner than this fraction of the shorter side are cut.", low=0, high=1, search=(0.004, 0.04)
    )
    active_share: float = parameter(0.15, "The fraction of a region that must move.", low=0, high=1, search=(0.01, 0.5))
    active_for: float = parameter(
        0.2, "Seconds for which a pixel counts as moving.", low=0, high=_MAX_SECONDS, search=(0.04, 1)
    )
    hold: float = parameter(
        5.0, "Seconds for which a region that stops is kept.", low=0, high=_MAX_SECONDS, search=(0.5, 60)
    )

    def _get_state_layout(self, shape: tuple[int, ...]) -> Layout:
        return super()._get_state_layout(shape) | {
            "previous": get_image_layout(shape),
            "clock": ((1,), np.float64),
            "active_until": (shape[:2], np.float64),
            "held_until": (shape[:2], np.float64),
            "kept": (shape[:2], np.uint8),
        }

    def _seed_state(self, state: State, batch: FrameBatch) -> None:
        """The plate also serves as the previous frame, so that a subject who is there from the start has moved."""
        super()._seed_state(state, batch)
        self._compare_frames(state.arrays["previous"], batch, max_step=0)

    def _segment_frame(self, state: State, batch: FrameBatch) -> np.ndarray:
        arrays = state.arrays
        plate_mask = super()._segment_frame(state, batch)[0]
        motion_mask = as_read_only(self._compare_frames(arrays["previous"], batch, 255, self.motion_threshold)[0])
        radius = min(round((self.thinnest * min(plate_mask.shape) - 1) / 2), MAX_RADIUS)
        clean_in_place(plate_mask, 0, radius, 0, False, 0)
        regions = find_regions(plate_mask, min_area=self.smallest * plate_mask.size)
        now = arrays["clock"].item() + batch.intervals[0]
        history = arrays["active_until"], arrays["held_until"], arrays["kept"]
        totals = np.zeros((len(regions), 3))
        measure_regions(regions.runs, motion_mask, history, now, totals)
        active, overlap, held_until = totals.T
        # A margin of half a frame keeps rounding from deciding whether a timeout has expired.
        margin = batch.intervals[0] / 2
        held_until = np.where(2 * overlap >= regions.areas, held_until, 0)
        held_until[active >= self.active_share * regions.areas] = now + self.hold + margin
        selected = regions.select(keep := held_until >= now)
        mask = selected.paint()
        if not batch.frozen:
            arrays["clock"][0] = now
            update_history(
                selected.runs, held_until[keep], motion_mask, mask, batch.learn, now + self.active_for - margin, history
            )
        return mask[None]

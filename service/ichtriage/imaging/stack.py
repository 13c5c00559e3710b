from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ichtriage.imaging.geometry import SLAB_MM, Plane, positions_mm

AIR_HU = -1000.0
ALIGNED_WITHIN_PIXELS = 0.25


@dataclass(frozen=True)
class Stack:
    """Parallel slabs of about 5 mm in Hounsfield units, from base to vertex, as scanned."""

    hu: Sequence[NDArray[np.float32]]
    planes: Sequence[Plane]

    @classmethod
    def upright(cls, hu: Sequence[NDArray[np.float32]], *, pixel_mm: float) -> "Stack":
        """A stack from pictures in the radiological orientation, which record no geometry."""
        rows, columns = hu[0].shape
        planes = [
            Plane((0, 0, SLAB_MM * index), (1, 0, 0), (0, 1, 0), pixel_mm, pixel_mm, rows, columns)
            for index in range(len(hu))
        ]
        return cls(hu, planes)

    @property
    def spacing_mm(self) -> NDArray[np.float64]:
        """How much of the head's height each slab stands for."""
        if len(self.planes) == 1:
            return np.array([SLAB_MM])
        return np.minimum(np.gradient(positions_mm(self.planes)), 2 * SLAB_MM)


def average_slab(
    slices: Sequence[NDArray[np.float32]], planes: Sequence[Plane]
) -> tuple[NDArray[np.float32], Plane]:
    """Average thin slices along their normal, onto the grid of the middle one."""
    middle = planes[len(planes) // 2]
    if len(slices) == 1:
        return slices[0], middle
    total = np.zeros_like(slices[0])
    target = middle.pixel_to_mm(middle.axes)
    for hu, plane in zip(slices, planes, strict=True):
        # Under gantry tilt each slice is displaced within its own plane.
        to_source = (np.linalg.inv(plane.pixel_to_mm(middle.axes)) @ target)[:2]
        if np.abs(to_source[:, 2]).max() <= ALIGNED_WITHIN_PIXELS:
            total += hu
        else:
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            size = (middle.columns, middle.rows)
            total += cv2.warpAffine(hu, to_source, size, flags=flags, borderValue=(AIR_HU,))
    total /= len(slices)
    return total, middle

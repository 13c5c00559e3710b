"""Turns one run of frames into a head, and judges from its pixels whether it can be scored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ichtriage.imaging import anatomy
from ichtriage.imaging.coverage import Extent, unexplained_gaps
from ichtriage.imaging.decoding import Decoder
from ichtriage.imaging.geometry import Plane, slab_ranges
from ichtriage.imaging.grouping import Run, plane_of
from ichtriage.imaging.head import Grid, Head, frame_head, to_hu
from ichtriage.imaging.headers import Frame
from ichtriage.imaging.pixels import to_hounsfield
from ichtriage.imaging.stack import Stack, average_slab
from ichtriage.reasons import Reason

MIN_BRAIN_CM2 = 10.0
BRAIN_HU = (5.0, 70.0)
# Soft kernels leave 2 to 5 HU of noise in a 5 mm slab, and bone kernels over 15.
MAX_NOISE_HU = 12.0
MANY_SLABS = 100
# Terms of Body Part Examined (PS3.16 Annex L) that lie well away from the head.
ELSEWHERE = re.compile(
    r"(CHEST|ABDOMEN|PELVIS)+|LUNG|HEART|LIVER|KIDNEY|[TLS]+SPINE|SHOULDER|ELBOW|WRIST|HAND|ARM|"
    r"HIP|THIGH|KNEE|LEG|ANKLE|FOOT|EXTREMITY"
)


@dataclass(frozen=True)
class Scan:
    """A run with its pixels. `slabs`, `planes` and `head` have one entry a slab."""

    run: Run
    slabs: Sequence[Sequence[Frame]]
    planes: Sequence[Plane]
    head: Head
    grid: Grid
    noise_hu: float

    @cached_property
    def heights_mm(self) -> list[float]:
        return [self.grid.height_mm(plane) for plane in self.planes]

    @cached_property
    def extents(self) -> list[Extent]:
        frames = [frame for slab in self.slabs for frame in slab]
        slab_of = np.repeat(np.arange(len(self.slabs)), [len(slab) for slab in self.slabs])
        brain_cm2 = anatomy.area_cm2(self.head.brain)
        heights_mm = np.array([self.grid.height_mm(plane_of(frame)) for frame in frames])
        upright = self.grid.axes[2, 2]
        breaks = np.flatnonzero(unexplained_gaps(frames, heights_mm * upright)) + 1
        extents = []
        for part in np.split(np.arange(len(frames)), breaks):
            steps_mm = np.diff(heights_mm[part])
            step_mm = float(np.median(steps_mm)) if steps_mm.size else self.run.thickness_mm
            base, top = slab_of[part[[0, -1]]]
            areas = brain_cm2[base : top + 1]
            # At the base, the face can pass for brain in one slab. At the top, brain can go
            # unfound under a craniectomy, so half of any tissue like it counts as well.
            top_hu = to_hu(self.head.grey[top, ::2, ::2])
            top_cm2 = max(areas[-1], float(anatomy.area_cm2((top_hu > 15) & (top_hu < 50))) / 2)
            low_mm, high_mm = heights_mm[part[[0, -1]]]
            extents.append(Extent(low_mm, high_mm, step_mm, areas[:2].min(), top_cm2, areas.max()))
        return extents


@dataclass(frozen=True)
class Reading:
    """What came of decoding a run: a scan, or the reason why there is none."""

    result: Scan | Reason
    unreadable: Sequence[Frame]
    repaired_sign: bool


def read_run(run: Run, decoder: Decoder) -> Reading:
    decoded = zip(run.frames, decoder.decode(run.frames), strict=True)
    averaged: list[tuple[NDArray[Any], Plane]] = []
    slabs, unreadable, repaired_sign = [], [], False
    for members in slab_ranges(run.positions_mm):
        frames, slices = [], []
        for frame, stored in islice(decoded, len(members)):
            plane = plane_of(frame)
            if stored is None or stored.values.shape != (plane.rows, plane.columns):
                unreadable.append(frame)
                continue
            hu, repaired = to_hounsfield(stored, slope=frame.slope, intercept=frame.intercept)
            repaired_sign |= repaired
            frames.append(frame)
            slices.append(hu)
        if frames:
            slabs.append(frames)
            hu, plane = average_slab(slices, [plane_of(frame) for frame in frames])
            # Half precision keeps a whole-body series small, and is good to 0.03 HU in the brain.
            averaged.append((hu.astype(np.float16) if len(slabs) > MANY_SLABS else hu, plane))
    if not slabs:
        return Reading(Reason.UNREADABLE_IMAGE, unreadable, repaired_sign)
    stack = Stack([hu for hu, _ in averaged], [plane for _, plane in averaged])
    return Reading(_scan(run, slabs, stack), unreadable, repaired_sign)


def _scan(run: Run, slabs: Sequence[Sequence[Frame]], stack: Stack) -> Scan | Reason:
    if min(float(hu[::4, ::4].min()) for hu in stack.hu) > -500:
        return Reason.NO_HOUNSFIELD_UNITS
    trunk = np.array(list(map(anatomy.is_trunk, stack.hu, stack.planes)))
    head, grid = frame_head(stack, skip=trunk)
    brain_cm2 = anatomy.area_cm2(head.brain)
    widest = int(brain_cm2.argmax())
    if brain_cm2[widest] >= MIN_BRAIN_CM2:
        inside_hu = np.median(to_hu(head.grey[widest, ::2, ::2][head.brain[widest]]))
        if BRAIN_HU[0] <= inside_hu <= BRAIN_HU[1]:
            return Scan(run, slabs, stack.planes, head, grid, _noise_hu(stack, widest, head, grid))
    # Headers can be wrong about the body part, so theirs counts only once no brain is found.
    elsewhere = trunk.mean() > 0.5 or ELSEWHERE.fullmatch(run.first.body_part)
    return Reason.NOT_HEAD if elsewhere else Reason.NO_BRAIN


def _noise_hu(stack: Stack, index: int, head: Head, grid: Grid) -> float:
    hu = stack.hu[index].astype(np.float32, copy=False)
    detail = np.abs(hu - cv2.GaussianBlur(hu, (0, 0), 2))
    framed = grid.sample(detail, stack.planes[index])
    return float(np.median(framed[::2, ::2][head.brain[index]]) * 1.4)

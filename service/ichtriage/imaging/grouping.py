"""Sorts a study's frames into runs that can each be stacked."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ichtriage.imaging.geometry import SAME_POSITION_MM, SLAB_MM, Plane, positions_mm
from ichtriage.imaging.headers import Frame

# More visits than this to one position are a time series, not a repeat after motion.
MAX_VISITS = 5
SAME_ACQUISITION_S = 2


def plane_of(frame: Frame) -> Plane:
    assert frame.plane is not None, "series rules leave out frames with no geometry"
    return frame.plane


@dataclass(frozen=True)
class Run:
    """Parallel frames of one series and one patient, each at its own position, base first."""

    frames: Sequence[Frame]
    visits: int = 1
    """How many runs of the series pass over these positions."""

    @property
    def first(self) -> Frame:
        return self.frames[0]

    @cached_property
    def positions_mm(self) -> NDArray[np.float64]:
        return positions_mm([plane_of(frame) for frame in self.frames])

    @cached_property
    def thickness_mm(self) -> float:
        if stated := [frame.thickness_mm for frame in self.frames if frame.thickness_mm]:
            return float(np.median(stated))
        return float(np.median(np.diff(self.positions_mm))) if len(self.frames) > 1 else SLAB_MM

    @property
    def acquisitions(self) -> frozenset[str]:
        """Names that stay the same as more images come, and that reconstructions share."""
        return frozenset(
            f"{frame.acquisition_number}@{frame.acquisition_time or frame.series_instance_uid}"
            for frame in self.frames
        )

    @property
    def preference(self) -> tuple[float, bool, int]:
        """Lowest for the reconstruction that is most like those that the models learnt from."""
        distance_mm = round(abs(self.thickness_mm - SLAB_MM), 1)
        return distance_mm, "DERIVED" in self.first.image_type, -len(self.frames)

    def is_reconstruction_of(self, other: "Run") -> bool:
        """Whether `other` shows all of this run, from the same exposure. In doubt, it does not."""
        a, b = self.first, other.first
        same_recipe = a.kernel == b.kernel and abs(self.thickness_mm - other.thickness_mm) < 0.1
        theirs_mm = other.positions_mm
        ours_mm = np.array([plane_of(f).origin_mm for f in self.frames]) @ plane_of(b).axes[2]
        return (
            a.series_instance_uid != b.series_instance_uid
            and (a.patient_id, a.frame_of_reference_uid) == (b.patient_id, b.frame_of_reference_uid)
            and not same_recipe
            and self._may_share_exposure(other)
            and ours_mm.min() >= theirs_mm[0] - SLAB_MM
            and ours_mm.max() <= theirs_mm[-1] + SLAB_MM
        )

    def _may_share_exposure(self, other: "Run") -> bool:
        numbers = [{f.acquisition_number for f in run.frames} - {""} for run in (self, other)]
        if all(numbers) and numbers[0].isdisjoint(numbers[1]):
            return False
        ours, theirs = self._seconds(), other._seconds()
        return not (ours and theirs) or abs(min(ours) - min(theirs)) <= SAME_ACQUISITION_S

    def _seconds(self) -> list[int]:
        times = {frame.acquisition_time for frame in self.frames}
        return [
            int(time[:2]) * 3600 + int(time[2:4]) * 60 + int(time[4:])
            for time in times
            if len(time) == 6 and time.isdecimal()
        ]


def group_runs(frames: Sequence[Frame]) -> list[Run]:
    """The same runs, in the same order, whatever the order of `frames`."""
    alike: dict[tuple[str, str], list[list[Frame]]] = defaultdict(list)
    for frame in sorted(frames, key=_taken_order):
        groups = alike[frame.series_instance_uid, frame.patient_id]
        # Only recent groups are tried, so that a series of odd planes costs linear time.
        for group in groups[-8:]:
            if plane_of(group[0]).stacks_with(plane_of(frame)):
                group.append(frame)
                break
        else:
            groups.append([frame])
    runs = []
    for key in sorted(alike):
        for group in alike[key]:
            passes = [visit for layer in _layers(group) for visit in _visits(layer)]
            runs += [Run(visit, len(passes)) for visit in passes]
    return sorted(runs, key=lambda run: run.preference)


def _taken_order(frame: Frame) -> tuple[str, float, str, int]:
    return frame.acquisition_time, frame.instance_number, frame.sop_instance_uid, frame.index


def _layers(frames: Sequence[Frame]) -> Iterator[list[Frame]]:
    """Part acquisitions that overlap. A sequential scan numbers each step, and stays whole."""
    normal = plane_of(frames[0]).axes[2]
    by_number = defaultdict(list)
    for frame in frames:
        by_number[frame.acquisition_number].append(frame)
    spans = []
    for members in by_number.values():
        along_mm = np.array([plane_of(frame).origin_mm for frame in members]) @ normal
        spans.append((along_mm.min(), along_mm.max(), members))
    tops_mm: list[float] = []
    layers: list[list[Frame]] = []
    for low_mm, high_mm, members in sorted(spans, key=lambda span: span[:2]):
        free = (i for i, top_mm in enumerate(tops_mm) if low_mm > top_mm + SAME_POSITION_MM)
        index = next(free, len(layers))
        if index == len(layers):
            layers.append([])
            tops_mm.append(high_mm)
        layers[index] += members
        tops_mm[index] = high_mm
    yield from layers


def _visits(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Sort by position. The second frame at a position goes to a second run, and so on."""
    along_mm = positions_mm([plane_of(frame) for frame in frames])
    order = np.argsort(along_mm, kind="stable")
    breaks = np.flatnonzero(np.diff(along_mm[order]) > SAME_POSITION_MM) + 1
    visits: dict[int, list[Frame]] = defaultdict(list)
    for together in np.split(order, breaks):
        for visit, frame in enumerate(sorted((frames[i] for i in together), key=_taken_order)):
            visits[visit].append(frame)
    return list(visits.values())

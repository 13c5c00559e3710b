"""One file by itself, with no check that it is a head or all of one."""

from pathlib import Path

from ichtriage.imaging.decoding import Decoder
from ichtriage.imaging.head import Head, frame_head
from ichtriage.imaging.headers import read_frames
from ichtriage.imaging.pixels import to_hounsfield
from ichtriage.imaging.stack import Stack
from ichtriage.reasons import Reason

USUAL_FIELD_MM = 250.0


def read_loose(path: Path, decoder: Decoder) -> list[Head] | Reason:
    """A head of one slab for each frame."""
    frames = read_frames(path)
    if frames[0].problem:
        return frames[0].problem
    heads = []
    for frame, stored in zip(frames, decoder.decode(frames), strict=True):
        if stored is None:
            return Reason.UNREADABLE_IMAGE
        hu, _ = to_hounsfield(stored, slope=frame.slope, intercept=frame.intercept)
        stack = Stack.upright([hu], pixel_mm=USUAL_FIELD_MM / max(hu.shape))
        heads.append(frame_head(Stack([hu], [frame.plane]) if frame.plane else stack)[0])
    return heads

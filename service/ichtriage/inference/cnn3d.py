"""Input of the 3D network of Arbabshirani 2018."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ichtriage.imaging.head import Head, windowed
from ichtriage.inference.bundle import Model

SHAPE = (24, 256, 256)


@lru_cache(maxsize=64)
def _spline_matrix(length: int, new_length: int) -> NDArray[np.float32]:
    # Spline resampling is linear, so its effect on the identity is the whole of it.
    return np.asarray(ndimage.zoom(np.eye(length), (new_length / length, 1), order=3), np.float32)


def spline_resample(volume: NDArray[Any], shape: tuple[int, ...] = SHAPE) -> NDArray[np.float32]:
    """`scipy.ndimage.zoom` of order 3, as one matrix product for each axis that changes."""
    result = volume.astype(np.float32, copy=False)
    for axis, (length, new_length) in enumerate(zip(volume.shape, shape, strict=True)):
        if length != new_length:
            product = np.tensordot(_spline_matrix(length, new_length), result, axes=(1, axis))
            result = np.moveaxis(product, 0, axis)
    return result


def cnn3d_input(head: Head) -> NDArray[np.float32]:
    volume = spline_resample(windowed(head.grey[head.within_reach], 0, 80))
    return np.clip(volume, 0, 1, out=volume)


def cnn3d_score(model: Model, head: Head) -> float:
    return float(model(cnn3d_input(head)[None, None])[0].item())

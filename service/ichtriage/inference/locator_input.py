import numpy as np
from numpy.typing import NDArray

from ichtriage.imaging.head import Head, windowed

WINDOW_TOP_HU = 100


def locator_input(head: Head, indices: NDArray[np.intp]) -> NDArray[np.float32]:
    """The chosen slabs, each between its neighbours; an end slab is its own neighbour."""
    neighbours = np.clip(indices[:, None] + [-1, 0, 1], 0, len(head.grey) - 1)
    return windowed(head.grey[neighbours], 0, WINDOW_TOP_HU)

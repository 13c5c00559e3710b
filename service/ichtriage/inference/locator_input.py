import numpy as np
from numpy.typing import NDArray

from ichtriage.imaging.head import Head, windowed

WINDOW_TOP_HU = 100
EVERY = slice(None)


def locator_input(
    head: Head, indices: NDArray[np.intp], rows: slice = EVERY, columns: slice = EVERY
) -> NDArray[np.float32]:
    """The chosen slabs, each between its neighbours; an end slab is its own neighbour."""
    neighbours = np.add.outer(indices, np.arange(-1, 2))
    return windowed(
        head.grey[np.clip(neighbours, 0, len(head.grey) - 1), rows, columns], 0, WINDOW_TOP_HU
    )

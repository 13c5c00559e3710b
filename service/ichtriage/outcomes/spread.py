from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel


class Spread(BaseModel):
    n: int
    median: float
    lower_quartile: float
    upper_quartile: float
    percentile_95: float

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self | None:
        if not len(values):
            return None
        low, median, high, top = np.percentile(values, [25, 50, 75, 95]).round(3)
        return cls(
            n=len(values), median=median, lower_quartile=low, upper_quartile=high, percentile_95=top
        )

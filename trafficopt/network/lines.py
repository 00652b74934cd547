"""Converts polylines to Shapely geometries in bulk."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray

from trafficopt.network.arrays import Floats


def build_lines(shapes: Sequence[Floats]) -> NDArray[np.object_]:
    """Return a line for each array of points in `shapes`."""
    if not shapes:
        return np.empty(0, dtype=object)
    indices = np.repeat(np.arange(len(shapes)), [len(shape) for shape in shapes])
    return shapely.linestrings(np.concatenate(shapes), indices=indices)

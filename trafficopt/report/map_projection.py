"""The projection of the map, in which the streets align with a basemap's tiles."""

import numpy as np

from trafficopt.network.arrays import Floats
from trafficopt.network.model import CoordinateSystem, Network

_WEB_MERCATOR = CoordinateSystem("EPSG:3857", (0.0, 0.0))


class MapProjection:
    """Web Mercator relative to `origin`, times `scale`, which gives true metres at the network's latitude.

    A network without a georeference keeps its coordinates.
    """

    def __init__(self, network: Network) -> None:
        self._coordinate_system, self.origin, self.scale = network.coordinate_system, [0.0, 0.0], 1.0
        if network.coordinate_system:
            lon_lat = network.coordinate_system.to_degrees(network.junction_xy.mean(axis=0, keepdims=True))
            self.origin = _WEB_MERCATOR.to_metres(lon_lat)[0].tolist()
            self.scale = float(np.cos(np.radians(lon_lat[0, 1])))

    @property
    def is_georeferenced(self) -> bool:
        return self._coordinate_system is not None

    def project(self, xy: Floats) -> Floats:
        """Return the points `xy`, which are in network coordinates, in map coordinates."""
        if not self._coordinate_system or not len(xy):
            return xy
        return (_WEB_MERCATOR.to_metres(self._coordinate_system.to_degrees(xy)) - self.origin) * self.scale

"""The distorted lattice of candidate junctions and links of a generated town."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise, product
from math import hypot
from random import Random
from typing import NamedTuple

import numpy as np

from trafficopt.network.arrays import Floats

type Point = tuple[int, int]  # lattice indices

_MIN_ROAD_LINKS = 3  # where a lattice line is divided between two roads


class Link(NamedTuple):
    """A candidate segment of a road, between adjacent lattice points."""

    start: Point
    end: Point
    road: int


@dataclass
class Lattice:
    """The built-up area runs from 0 to `size` - 1 on each axis. Roads extend two points beyond it."""

    size: Point
    centre: Point
    barriers: list[tuple[int, int]]  # a river or railway: the axis that it cuts, and the last index before it
    positions_m: dict[Point, Floats]
    is_dense: bool = False  # short and uneven blocks, with boulevards
    links: list[Link] = field(default_factory=list)  # those of one road are in order
    preferred_classes: list[str] = field(default_factory=list)  # by road
    fixed_roads: set[int] = field(default_factory=set)  # the solver may not change their class

    def is_built_up(self, point: Point) -> bool:
        return 0 <= point[0] < self.size[0] and 0 <= point[1] < self.size[1]

    def compute_centre_distance(self, point: Point) -> float:
        """Return 0 at the centre, and about 1 on the boundary of the built-up area."""
        return hypot(*(2 * (point[axis] - self.centre[axis]) / self.size[axis] for axis in (0, 1)))

    def find_crossed_barriers(self, link: Link) -> list[int]:
        """Return the indices of the barriers that `link` crosses."""
        return [
            index
            for index, (axis, last_index) in enumerate(self.barriers)
            if (link.start[axis] <= last_index) != (link.end[axis] <= last_index)
        ]

    def add_road(self, points: list[Point], road_class: str, *, is_fixed: bool = False) -> None:
        """Add the links between `points` that no earlier road occupies. Each contiguous part is a separate road."""
        occupied_keys = {_compute_midpoint_key(link.start, link.end) for link in self.links}
        for is_free, steps in groupby(pairwise(points), lambda step: _compute_midpoint_key(*step) not in occupied_keys):
            if is_free:
                road = len(self.preferred_classes)
                self.links += [Link(start, end, road) for start, end in steps]
                self.preferred_classes.append(road_class)
                self.fixed_roads.update([road] * is_fixed)


def _compute_midpoint_key(start: Point, end: Point) -> Point:
    """Return twice a link's midpoint. The two diagonals of a cell share it, so they never cross."""
    return start[0] + end[0], start[1] + end[1]


def generate_lattice(rng: Random, *, is_dense: bool = False) -> Lattice:
    """Return a random lattice with its barriers and candidate roads."""
    side, aspect_factor = rng.uniform(11.5, 21.5), rng.uniform(0.85, 1.18)
    size = round(side * aspect_factor), round(side / aspect_factor)
    centre = size[0] // 2 + rng.randint(-1, 1), size[1] // 2 + rng.randint(-1, 1)
    barriers = [(axis, centre[axis] + rng.choice((-3, -2, 1, 2))) for axis in (1, 0)[: rng.choice((1, 1, 2))]]
    lattice = Lattice(size, centre, barriers, _generate_positions(size, barriers, is_dense, rng), is_dense)
    for axis in (0, 1):
        lattice.add_road(_build_line(lattice, axis, centre[1 - axis]), "primary", is_fixed=True)
    if rng.random() < 0.45:
        lattice.add_road(_generate_ring(lattice, rng), rng.choice(("primary", "secondary")))
    if rng.random() < 0.3:
        lattice.add_road(_build_line(lattice, 0, -1), "trunk", is_fixed=True)
    for _ in range(rng.randint(0, 3)):
        lattice.add_road(_generate_diagonal(lattice, rng.randint(4, 12), rng), rng.choice(("secondary", "tertiary")))
    for axis in (0, 1):
        for index, road_class in _generate_parallel_roads(size[1 - axis], centre[1 - axis], rng):
            line = _build_line(lattice, axis, index)
            if road_class != "residential" and rng.random() < 0.5:  # it continues with a lower class
                split_index = rng.randrange(2 + _MIN_ROAD_LINKS, len(line) - 2 - _MIN_ROAD_LINKS)
                minor_part = line[: split_index + 1] if split_index < len(line) / 2 else line[split_index:]
                lattice.add_road(minor_part, rng.choice(("tertiary", "residential")))
            lattice.add_road(line, road_class)
    for _ in range(size[0] * size[1] // 30):
        lattice.add_road(_generate_diagonal(lattice, rng.randint(1, 2), rng), "residential")
    return lattice


def _build_line(lattice: Lattice, axis: int, index: int) -> list[Point]:
    return [(index, step) if axis else (step, index) for step in range(-2, lattice.size[axis] + 2)]


def _generate_parallel_roads(count: int, centre_index: int, rng: Random) -> Iterator[tuple[int, str]]:
    """Yield the index and class of the lines on both sides of a primary road. Main roads are 1 to 5 lines apart."""
    for indices in (range(centre_index + 1, count), range(centre_index - 1, -1, -1)):
        remaining_spacing = 0
        for index in indices:
            remaining_spacing = remaining_spacing or rng.choices((1, 2, 3, 4, 5), (3, 2, 3, 3, 1))[0]
            remaining_spacing -= 1
            main_class = rng.choices(("primary", "secondary", "tertiary"), (1, 4, 4))[0]
            yield index, "residential" if remaining_spacing else main_class


def _generate_ring(lattice: Lattice, rng: Random) -> list[Point]:
    (west, east), (south, north) = (
        (
            max(centre_index - rng.randint(3, count // 3 + 1), 0),
            min(centre_index + rng.randint(3, count // 3 + 1), count - 1),
        )
        for centre_index, count in zip(lattice.centre, lattice.size, strict=True)
    )
    return [
        *((x, south) for x in range(west, east)),
        *((east, y) for y in range(south, north)),
        *((x, north) for x in range(east, west, -1)),
        *((west, y) for y in range(north, south - 1, -1)),
    ]


def _generate_diagonal(lattice: Lattice, link_count: int, rng: Random) -> list[Point]:
    x, y = (rng.randrange(2, count - 2) for count in lattice.size)
    slope = rng.choice((-1, 1))
    points = [(x + step, y + slope * step) for step in range(-(link_count // 2), link_count - link_count // 2 + 1)]
    return [point for point in points if lattice.is_built_up(point)]


def _generate_positions(
    size: Point, barriers: list[tuple[int, int]], is_dense: bool, rng: Random
) -> dict[Point, Floats]:
    """Return each point's position. The spacing grows outwards; the grid is rounded, sheared, jittered and rotated."""
    block_range_m, spacing_factors = ((60, 115), (0.35, 1.7)) if is_dense else ((110, 190), (0.75, 1.3))
    block_m, axis_coordinates = rng.uniform(*block_range_m), []
    for axis, count in enumerate(size):
        spacings_m = [
            block_m * rng.uniform(*spacing_factors) * (0.85 + 1.5 * abs(index / count - 0.5) ** 2)
            + block_m * ((axis, index) in barriers or not 0 <= index < count - 1)
            for index in range(-2, count + 1)
        ]
        axis_coordinates.append(np.cumsum([0.0, *spacings_m]) - sum(spacings_m) / 2)
    xy = np.array(list(product(*axis_coordinates)))
    half_extent_m = xy.max(axis=0)
    xy *= np.sqrt(1 - rng.uniform(0.1, 0.4) * (xy / half_extent_m)[:, ::-1] ** 2)
    for wavelength_m in (5 * half_extent_m.mean(), 2 * half_extent_m.mean(), half_extent_m.mean(), 5 * block_m):
        # A wave that only shears cannot make the lattice overlap itself.
        along, across = _build_rotation_matrix(rng.uniform(0, np.pi))
        phase = 2 * np.pi * (xy @ along / wavelength_m + rng.random())
        xy += np.outer(np.sin(phase), across) * wavelength_m * rng.uniform(0.02, 0.055)
    jitter_m = np.array([[rng.uniform(-1, 1), rng.uniform(-1, 1)] for _ in xy]) * block_m * rng.uniform(0.05, 0.14)
    points = product(range(-2, size[0] + 2), range(-2, size[1] + 2))
    return dict(zip(points, (xy + jitter_m) @ _build_rotation_matrix(rng.uniform(0, 2 * np.pi)), strict=True))


def _build_rotation_matrix(angle: float) -> Floats:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])

"""Generated towns, on which the agent is trained. networks/towns.lp defines their constraints."""

from dataclasses import replace
from random import Random

from trafficopt.core.errors import InputError
from trafficopt.network.osm.context import DEFAULT_OPTIONS, ContextOptions, build_context
from trafficopt.network.osm.extract import Extract
from trafficopt.network.osm.graph import build_road_graph
from trafficopt.network.towns.lattice import generate_lattice
from trafficopt.network.towns.tagging import build_town_elements
from trafficopt.network.towns.topology import solve_topology

_MAX_ATTEMPTS = 20
_COUNTRY = "IT"  # the towns lie at sea, and the bundled agent was trained under the Italian rule pack


def generate_town(seed: int, options: ContextOptions = DEFAULT_OPTIONS, *, is_dense: bool = False) -> Extract:
    """Generate a synthetic town, in the form of an OpenStreetMap extract.

    Args:
        seed: Selects the town. The same seed gives the same town in every process.
        options: The country and time window for which its tags are interpreted. The default country is Italy.
        is_dense: Whether to generate an inner city, with short blocks, divided boulevards and fewer signals.

    Returns:
        The extract. Its `graph` is an unsimplified OSMnx graph in longitude and latitude, of 300 to 1,500 edges
        between junctions.

    Raises:
        InputError: If none of 20 lattices drawn from `seed` satisfies the constraints.
    """
    family = "dense-town" if is_dense else "town"
    rng = Random(f"{family} {seed}")
    for _ in range(_MAX_ATTEMPTS):
        lattice = generate_lattice(rng, is_dense=is_dense)
        if topology := solve_topology(lattice, rng):
            graph = build_road_graph(build_town_elements(lattice, topology, rng))
            return Extract(
                graph, f"{family}-{seed}", build_context(graph, replace(options, country=options.country or _COUNTRY))
            )
    raise InputError(f"No town satisfies the constraints with seed {seed}. Specify another seed.")

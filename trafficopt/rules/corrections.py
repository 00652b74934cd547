"""Applies the user's lane counts, widths, road classes and occupancies to a network."""

from dataclasses import replace
from typing import get_args

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.network.model import Network, Provenance
from trafficopt.rules.selection import select_segments
from trafficopt.rules.settings import Correction, Heading, JunctionFacts, Settings

_HEADING_TOLERANCE_DEG = 67.5  # a diagonal street matches both adjacent compass points


def apply_corrections(network: Network, settings: Settings) -> Network:
    """Return `network` with `settings.corrections` applied in order. No direction is opened or closed.

    Raises `InputError` if a correction, a protected street or a junction does not match the network.
    """
    for selection in settings.protected:
        select_segments(network, selection)  # reports a misspelt name before the baseline is simulated
    locate_junction_facts(network, settings)
    if settings.occupancies:
        network = replace(network, occupancies=settings.occupancies)
    if not settings.corrections:
        return network
    streets, corrected_edges = [segment.street for segment in network.segments], set()
    for correction in settings.corrections:
        segments = np.flatnonzero(select_segments(network, correction.streets)).tolist()
        for segment in segments:
            streets[segment] = replace(
                streets[segment],
                width_m=correction.width_m or streets[segment].width_m,
                road_class=correction.road_class or streets[segment].road_class,
            )
        for edge in _select_lane_edges(network, correction, segments):
            street, lanes = streets[edge >> 1], list(streets[edge >> 1].lanes)
            if network.sumo and lanes[edge & 1] != correction.lanes:
                raise InputError(
                    f"{correction.streets.where}: `lanes` cannot change a SUMO network, where {network.edge_ids[edge]} "
                    f"has {lanes[edge & 1]}. Change the lanes in your model."
                )
            lanes[edge & 1] = correction.lanes or 0
            corrected_edges.add(edge)
            is_complete = edge ^ 1 in corrected_edges or not all(lanes)
            provenance = Provenance.PROVIDED if is_complete else street.lanes_basis
            streets[edge >> 1] = replace(street, lanes=(lanes[0], lanes[1]), lanes_basis=provenance, alternating=False)
    pairs = zip(network.segments, streets, strict=True)
    return replace(network, segments=tuple(replace(segment, street=street) for segment, street in pairs))


def locate_junction_facts(network: Network, settings: Settings) -> list[tuple[int, JunctionFacts]]:
    """Return each of `settings.junctions` with its junction. Raises `InputError` unless it matches exactly one."""
    pairs = []
    for facts in settings.junctions:
        try:
            pairs.append((facts.locator.find_junction(network), facts))
        except InputError as error:
            raise InputError(f"{facts.where}: {error}") from None
    return pairs


def _select_lane_edges(network: Network, correction: Correction, segments: list[int]) -> list[int]:
    """Return the open edges of `segments` to which `correction.lanes` applies."""
    if not correction.lanes or not segments:
        return []
    # Ramps and roundabouts often have the name of their road, but not its lane count.
    mainline = [
        segment for segment in segments if not ((street := network.get_street(2 * segment)).link or street.roundabout)
    ]
    edges = [
        edge
        for segment in mainline or segments
        for edge in (2 * segment, 2 * segment + 1)
        if network.base_state.lanes[edge]
    ]
    if correction.heading:
        direction = np.exp(0.5j * np.pi * get_args(Heading).index(correction.heading))
        vectors = {edge: complex(*(network.get_shape(edge)[-1] - network.get_shape(edge)[0])) for edge in edges}
        edges = [edge for edge in edges if abs(np.angle(vectors[edge] / direction, deg=True)) < _HEADING_TOLERANCE_DEG]
        if not edges:
            raise InputError(
                f"{correction.streets.where}: no selected street is open towards the {correction.heading}. "
                "Check `heading`."
            )
    return edges

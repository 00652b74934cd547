"""Loads a network from a city profile, a file, a graph or a polygon, through the disk cache."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date
from pathlib import Path

import networkx as nx
import numpy as np
from shapely.geometry.base import BaseGeometry

from trafficopt.core.errors import InputError
from trafficopt.files.value_cache import ValueCache, compute_file_digests
from trafficopt.network.cities import CityProfile
from trafficopt.network.countries import find_country
from trafficopt.network.model import Network
from trafficopt.network.osm.context import DEFAULT_OPTIONS, ContextOptions, find_regular_day
from trafficopt.network.osm.download import list_area_files, list_city_files, load_area_extract, load_city_extract
from trafficopt.network.osm.files import read_graph, read_graphml, read_osm
from trafficopt.network.osm.sketch import read_sketch
from trafficopt.network.osm.streets import build_network
from trafficopt.network.sumo.configuration import load_configuration
from trafficopt.network.sumo.files import SumoModel, read_config
from trafficopt.network.sumo.net import read_sumo_network
from trafficopt.network.towns import generate_town

type NetworkSource = str | Path | nx.MultiDiGraph | BaseGeometry

_OSM_SUFFIXES = (".osm", ".osm.gz", ".osm.bz2", ".pbf", ".osm.xml")


def load_city_network(profile: CityProfile, options: ContextOptions = DEFAULT_OPTIONS) -> Network:
    """Return the generated town, the sketch or the OpenStreetMap network of `profile`."""
    if profile.town_seed is not None:
        town = generate_town(profile.town_seed, options, is_dense=profile.is_dense_town)
        return replace(build_network(town, profile.title), credit="")
    if profile.sketch_path:
        return replace(build_network(read_sketch(profile.sketch_path, options), profile.title), credit="")
    return _load_osm_network(
        lambda: (profile, compute_file_digests(list_city_files(profile.name, query=profile.query))),
        lambda: build_network(
            load_city_extract(profile.name, options, query=profile.query), profile.title, profile.lanes
        ),
        options,
    )


def find_sumo_model(source: NetworkSource | None) -> SumoModel | None:
    """Return the SUMO model at `source`, or None if its suffix is not that of a SUMO file."""
    name = str(source).lower() if isinstance(source, str | Path) else ""
    if name.endswith((".sumocfg", ".sumo.cfg")):
        return read_config(Path(str(source)))
    return SumoModel(Path(str(source))) if name.endswith((".net.xml", ".net.xml.gz")) else None


def load_network(source: NetworkSource, options: ContextOptions = DEFAULT_OPTIONS) -> Network:
    """Return the network at `source`. Raises `InputError` if the file is invalid or its suffix is unsupported."""
    if isinstance(source, nx.MultiDiGraph):
        return build_network(read_graph(source, options), source.graph.get("name") or "the OSMnx graph")
    if isinstance(source, BaseGeometry):
        return _load_osm_network(
            lambda: compute_file_digests(list_area_files(source)),
            lambda: build_network(load_area_extract(source, options), "the area"),
            options,
        )
    if model := find_sumo_model(source):
        cache = ValueCache(
            lambda: (repr(model), compute_file_digests([model.net]), load_configuration(model, include_routes=False))
        )
        network = cache.get_or_compute("SUMO network", lambda: read_sumo_network(model))
        return replace(network, country=options.country or _find_network_country(network))
    path = Path(source)
    name, title = path.name.lower(), path.name.split(".")[0]
    if name.endswith((*_OSM_SUFFIXES, ".graphml")):
        read_extract = read_graphml if name.endswith(".graphml") else read_osm
        return _load_osm_network(
            lambda: compute_file_digests([path]), lambda: build_network(read_extract(path, options), title), options
        )
    if name.endswith(".toml"):
        return replace(build_network(read_sketch(path, options), title), credit="")
    raise InputError(
        f"{path} has an unsupported network format. Specify an OSM file (.osm, .osm.gz, .osm.bz2, .osm.pbf), "
        "OSMnx GraphML (.graphml), or a SUMO model (.net.xml, .net.xml.gz, .sumocfg)."
    )


def _load_osm_network(
    get_inputs: Callable[[], object], build: Callable[[], Network], options: ContextOptions
) -> Network:
    """Return the cached result of `build`, which depends only on `options` and on the result of `get_inputs`.

    A network is stored under its date, so that a command that specifies the default date finds the same entry.
    """
    cache = ValueCache(lambda: (get_inputs(), options.country))
    # The default date also depends on the public holidays of the country, which is known only after `build`.
    default_date_name = f"default date from {find_regular_day(date.today(), None)}"
    window_text = options.window.text if options.window else cache.get(default_date_name)
    network: Network | None = cache.get(f"network at {window_text}") if window_text else None
    if not network:
        network = build()
        cache.put(f"network at {network.date}", network)
        if not options.window:
            cache.put(default_date_name, network.date)
    return network


def _find_network_country(network: Network) -> str | None:
    if network.coordinate_system is None:
        return None
    [(lon, lat)] = network.coordinate_system.to_degrees(np.median(network.midpoints, axis=0, keepdims=True)).tolist()
    return find_country(lon, lat) if abs(lon) <= 180 and abs(lat) <= 90 else None

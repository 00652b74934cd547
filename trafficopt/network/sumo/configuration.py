"""An in-memory copy of a user's SUMO configuration, which references no file outside itself."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from lxml import etree

from trafficopt.core.errors import InputError
from trafficopt.network.sumo.files import SumoModel, read_xml
from trafficopt.network.sumo.options import INPUT_SUFFIXES

VEHICLE_TAGS = ("vehicle", "trip", "flow")
_DEMAND_OPTIONS = ("end", "scale", "random-depart-offset")
_TRANSPORTABLE_TAGS = ("person", "personFlow", "container", "containerFlow")
# Their `file` attribute names an input. On all other elements it names an output.
FILE_READING_TAGS = ("variableSpeedSign", "calibrator")
_OUTPUT_ATTRIBUTES = ("file", "output", "dest")
_FILE_PARAMETER = re.compile(r"file|output|has\.(ssm|fcd|tripinfo|vehroute|emissions)", re.IGNORECASE)
_ROOT_TAGS = ("routes", "additional", "add", "trips", "flows")
_MAX_INCLUDE_DEPTH = 8


@dataclass(frozen=True, eq=False)
class Configuration:
    """The options that affect traffic, and the XML of each input file except the network, by option."""

    options: Mapping[str, str]
    inputs: Mapping[str, tuple[bytes, ...]]

    def parse_inputs(self) -> dict[str, list[etree._Element]]:
        """Return the root elements of the input files, in the order in which sumo loads them. They may be modified."""
        options = sorted(self.inputs, key=lambda option: option != "additional-files")
        return {option: [etree.fromstring(xml) for xml in self.inputs[option]] for option in options}

    def replace_inputs(self, roots: Mapping[str, list[etree._Element]]) -> Configuration:
        """Return a copy whose input files are `roots`."""
        return replace(self, inputs={option: tuple(map(etree.tostring, roots[option])) for option in roots})

    def add_route_file(self, routes_xml: bytes) -> Configuration:
        """Return a copy with one more route file."""
        return replace(self, inputs={**self.inputs, "route-files": (*self.inputs.get("route-files", ()), routes_xml)})

    def replace_demand(self, routes_xml: bytes, begin_s: float) -> Configuration:
        """Return a copy whose only vehicles are those of `routes_xml`, simulated from `begin_s` until all arrive.

        The additional files are merged into one, without their demand and without types that `routes_xml` defines.
        """
        routes, additional = etree.fromstring(routes_xml), etree.Element("additional")
        type_ids = set(routes.xpath("vType/@id | vTypeDistribution/@id"))
        for element in (element for root in self.parse_inputs()["additional-files"] for element in list(root)):
            is_duplicate_type = element.tag in ("vType", "vTypeDistribution") and element.get("id") in type_ids
            if not is_duplicate_type and element.tag not in (*VEHICLE_TAGS, *_TRANSPORTABLE_TAGS):
                additional.append(element)
        options = {name: value for name, value in self.options.items() if name not in _DEMAND_OPTIONS}
        inputs = {"route-files": (routes_xml,), "additional-files": (etree.tostring(additional),)}
        return Configuration(options | {"begin": str(begin_s)}, inputs)

    def build_files(self, name: str, network_xml: bytes, seed: int | None = None) -> dict[str, bytes]:
        """Return `name`.sumocfg and its input files by file name. `seed` replaces the configuration's own."""
        files, root = dict[str, bytes](), etree.Element("configuration")
        for option, contents in {"net-file": (network_xml,), **self.inputs}.items():
            suffix = INPUT_SUFFIXES[option]
            names = [f"{name}{f'.{index + 1}' * bool(index)}.{suffix}.xml" for index in range(len(contents))]
            files |= dict(zip(names, contents, strict=True))
            if names:
                etree.SubElement(root, option, value=",".join(names))
        for option, value in {**self.options, **({} if seed is None else {"seed": str(seed)})}.items():
            etree.SubElement(root, option, value=value)
        return files | {f"{name}.sumocfg": etree.tostring(root, pretty_print=True)}


def load_configuration(model: SumoModel, *, include_routes: bool) -> Configuration:
    """Read the input files of `model`, with includes inlined and outputs discarded.

    Without `include_routes` only the additional files are read. Raises `InputError` for an unreadable file.
    """
    paths = {"additional-files": model.additional}
    if include_routes:
        paths |= {"route-files": model.routes, **model.other_inputs}
    roots = {option: [_read_with_includes(path, 0) for path in paths[option]] for option in paths}
    for path, root in zip(model.routes, roots.get("route-files", ()), strict=False):
        if root.tag not in _ROOT_TAGS:  # sumo would treat it as a file without vehicles
            raise InputError(f"{path} has the root element <{root.tag}>, not SUMO routes.")
    for root in (root for option in roots for root in roots[option]):
        discard_outputs(root)
        etree.strip_attributes(root, "{*}noNamespaceSchemaLocation")
        etree.cleanup_namespaces(root)
    return Configuration(model.options, {}).replace_inputs(roots)


def discard_outputs(root: etree._Element) -> None:
    """Redirect every output under `root` to NUL, and remove the attributes and parameters that name other files."""
    for element in list(root.iter(etree.Element)):
        parent = element.getparent()
        if etree.QName(element).localname == "param" and _FILE_PARAMETER.search(element.get("key", "")):
            element.attrib.clear()
            if parent is not None:
                parent.remove(element)
        for key in list(element.attrib):
            name = etree.QName(key).localname
            if name in _OUTPUT_ATTRIBUTES and not (name == "file" and element.tag in FILE_READING_TAGS):
                element.set(key, "NUL")
            elif name.endswith("File"):
                del element.attrib[key]


def _read_with_includes(path: Path, depth: int) -> etree._Element:
    if depth > _MAX_INCLUDE_DEPTH:
        raise InputError(f"{path} is included more than {_MAX_INCLUDE_DEPTH} levels deep. Check for circular includes.")
    root = read_xml(path)
    for element in list(root.iterdescendants("include", *FILE_READING_TAGS)):
        is_include = element.tag == "include"
        if not (name := element.attrib.pop("href" if is_include else "file", "")):
            continue
        included = _read_with_includes(path.parent / name, depth + 1)
        # A root with attributes of its own, such as a rerouter's <interval>, is content and not just a container.
        is_content = is_include and any(not key.startswith("{") and key != "version" for key in included.attrib)
        children = [included] if is_content else list(included)
        if is_include:
            index = element.getparent().index(element)
            element.getparent()[index : index + 1] = children
        else:
            element.extend(children)
    return root

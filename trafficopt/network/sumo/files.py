"""Finds and reads the files of a SUMO model. They are never modified."""

import gzip
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from lxml import etree

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message
from trafficopt.network.sumo.options import INPUT_SUFFIXES, UNSUPPORTED_INPUTS, parse_options, select_traffic_options

MAX_FILE_BYTES = 400_000_000  # per file, after decompression


@dataclass(frozen=True)
class SumoModel:
    """The contents of a .sumocfg. A bare network has only `net`."""

    net: Path
    routes: tuple[Path, ...] = ()
    additional: tuple[Path, ...] = ()
    begin_s: float | None = None
    end_s: float | None = None
    options: Mapping[str, str] = field(default_factory=dict)  # those that affect the traffic
    other_inputs: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)  # by option
    notes: tuple[str, ...] = ()


def read_xml(path: Path) -> etree._Element:
    """Return the root element of an XML file, which may be gzipped. Raises `InputError` if it is unreadable."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise InputError(
                f"{path} exceeds the limit of {MAX_FILE_BYTES // 10**6} MB for a SUMO file. Reduce its size."
            )
        return etree.fromstring(content, etree.XMLParser(remove_comments=True, resolve_entities=False))
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path} is empty, truncated or not XML: {error.msg}. Export it again.") from None


def list_input_files(path: Path) -> dict[str, list[str]]:
    """Return the input file names in the configuration at `path`, by option, without accessing the files."""
    options = read_options(path)
    return {
        option: [
            unquote(name.strip()).replace("\\", "/") for name in options.get(option, "").split(",") if name.strip()
        ]
        for option in INPUT_SUFFIXES
    }


def read_options(path: Path) -> dict[str, str]:
    """Return all options of the configuration at `path` under their full names."""
    return parse_options(read_xml(path), path)


def read_config(path: Path) -> SumoModel:
    """Read a .sumocfg. Raises `InputError` if an option is invalid or an input file is missing."""
    options, file_names = read_options(path), list_input_files(path)

    def resolve_files(option: str) -> tuple[Path, ...]:
        for name in file_names[option]:
            if not (path.parent / name).is_file():
                raise InputError(f"{path} names {name} in {option}, but that file was not found in its directory.")
        return tuple((path.parent / name).resolve() for name in file_names[option])

    def parse_number(option: str) -> float | None:
        try:
            return parse_time_s(options[option]) if options.get(option) else None
        except ValueError:
            raise InputError(f"{path}: {option} is {options[option]!r}, which is not a number or a time.") from None

    if len(net_files := resolve_files("net-file")) != 1:
        raise InputError(f"{path} does not name exactly one net-file, so it is not a usable SUMO configuration.")
    end_s = parse_number("end")
    parse_number("scale")  # only validated
    unsupported = [option for option in UNSUPPORTED_INPUTS if option in options]
    return SumoModel(
        net=net_files[0],
        routes=resolve_files("route-files"),
        additional=resolve_files("additional-files"),
        begin_s=parse_number("begin"),
        end_s=end_s if end_s and end_s > 0 else None,
        options=select_traffic_options(options),
        other_inputs={option: resolve_files(option) for option in ("weight-files", "load-state") if file_names[option]},
        notes=tuple(
            Message("The model's option {option} is not supported, and is ignored.", option=option)
            for option in unsupported
        ),
    )


def parse_time_s(text: str) -> float:
    """Return a SUMO time in seconds. `text` is a number of seconds or [days:]hours:minutes:seconds."""
    return sum(float(part) * unit for part, unit in zip(text.split(":")[::-1], (1, 60, 3600, 86400), strict=False))

"""The user's rule settings: the active rules, their limits, and corrections to particular streets.

A run directory stores a digest of `repr(Settings)`. After renaming a class or a field, earlier runs cannot be resumed.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from shapely.geometry.base import BaseGeometry

from trafficopt.edits.junction_entry import JunctionLocator

AdviceMode = Literal["always", "sometimes", "stuck", "never"]
Heading = Literal["east", "north", "west", "south"]


@dataclass(frozen=True)
class Selection:
    """The segments that meet every condition that is not None."""

    street: str | None = None
    way: int | None = None
    edge: str | None = None
    polygon: BaseGeometry | None = None  # longitude and latitude; metres if the network is not georeferenced
    where: str = "Settings"  # the file and entry, for error messages


@dataclass(frozen=True)
class Correction:
    """Attribute values for the selected `streets`. None leaves an attribute unchanged."""

    streets: Selection
    lanes: int | None = None  # for cars, in each open direction or in that of `heading`
    heading: Heading | None = None
    width_m: float | None = None
    road_class: str | None = None
    design_class: str | None = None  # a class of the national pack, such as "e"
    new_lane: bool | None = None
    school: bool | None = None


@dataclass(frozen=True)
class JunctionFacts:
    """What the user states about one junction. None states nothing."""

    locator: JunctionLocator
    roundabout: bool | None = None  # whether one may be built
    diameter_m: float | None = None  # of the largest circle that a roundabout may occupy
    pedestrian_crossing: bool | None = None
    where: str = field(default="Settings", repr=False)  # the file and entry, for error messages


@dataclass(frozen=True)
class Settings:
    """The content of a rules file. The packs define the default `limits`."""

    packs: tuple[str, ...] | None = None  # None until `packs.select_packs` has selected them for the country
    rule_files: tuple[Path, ...] = ()
    off: tuple[str, ...] = ()
    limits: Mapping[str, int] = field(default_factory=dict)
    max_edits: int | None = None
    budget_eur: int | None = None
    unit_costs: Path | None = None
    known_facts_only: bool = False
    advice: AdviceMode = "sometimes"
    protected: tuple[Selection, ...] = ()
    corrections: tuple[Correction, ...] = ()
    source: str = "Settings"
    junctions: tuple[JunctionFacts, ...] = field(default=(), repr=False)  # in the digest only if it is not empty
    # These only weight the outputs of SUMO runs, so they are not in the digest.
    occupancies: Mapping[str, float] = field(default_factory=dict, repr=False)  # by vehicle class
    unit_values: Mapping[str, float] = field(default_factory=dict, repr=False)


DEFAULT_SETTINGS = Settings()

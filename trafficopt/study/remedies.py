"""What a planner can do about each rule violation: advice, and the corrections or changes that the page offers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from trafficopt.edits import Edit, Plan
from trafficopt.edits.base import EditLocation
from trafficopt.network.junction_names import COMPASS_POINTS
from trafficopt.network.model import Network, Provenance
from trafficopt.network.sections import reverse_section
from trafficopt.rules import Violation
from trafficopt.study.forms import Choice, Form, FormField, compute_compass_index
from trafficopt.study.mitigation import ESSENTIAL_RULES

_PAIR_ADVICE = "Pair it with an edit that restores the route, or choose a different section or direction."
_WIDTH_ADVICE = "If it is wider than that, enter its measured width. Otherwise choose an edit that adds no lane."
_CLASS_ADVICE = "If the street's legal class is another, enter it. Otherwise choose a different edit."
_FIXED_ADVICE = "This needs a design of its own, outside trafficopt. Try the adjacent streets or junctions."
_MUNICIPAL_ADVICE = "The municipality must change that first. Until then, try the adjacent streets."
_TRAFFIC_ADVICE = "Choose an edit that diverts less traffic, or add one that keeps it off that street."
_DEFAULT_ADVICE = "Choose a different edit or location, or change this rule in your rules file."
# By rule: the advice, and the names of the corrections that can resolve a violation.
ADVICE: dict[str, tuple[str, tuple[str, ...]]] = {
    "conflict": ("Remove the other edit, or choose a different location.", ()),
    "edit_budget": ("Remove an edit, or raise the budget in your rules file.", ()),
    "money_budget": ("Remove an edit, choose a cheaper one, or raise the budget in your rules file.", ()),
    "reachable": (_PAIR_ADVICE, ()),
    "detour": (_PAIR_ADVICE, ()),
    "hospital_access": (_PAIR_ADVICE, ()),
    "fire_access": (_PAIR_ADVICE, ()),
    "junction_balance": (_PAIR_ADVICE, ()),
    "dead_end": (_PAIR_ADVICE, ()),
    "u_turn": (_PAIR_ADVICE, ()),
    "direction_flip": ("Choose a longer section, or change the adjacent segment too.", ()),
    "lane_continuity": ("Choose a section that ends at a main junction, or change the next one too.", ("lanes",)),
    "new_lane": ("Enter the measured width, or permit widening.", ("width_m", "new_lane", "lanes")),
    "lane_width": (_WIDTH_ADVICE, ("width_m", "lanes")),
    "it_lane_width": (_WIDTH_ADVICE, ("width_m", "lanes")),
    "it_design_width": (_WIDTH_ADVICE, ("width_m", "design_class")),
    "it_bus_width": (_WIDTH_ADVICE, ("width_m", "design_class")),
    "it_minimum_lanes": (_CLASS_ADVICE, ("design_class", "lanes")),
    "it_separate_carriageways": (_CLASS_ADVICE, ("design_class",)),
    "known_facts": ("Survey the site, and enter what you measure.", ("width_m", "lanes", "diameter_m")),
    "divided_road": ("Keep its direction, and change its lanes instead.", ()),
    "motorway": (_FIXED_ADVICE, ()),
    "roundabout": (_FIXED_ADVICE, ()),
    "via_restriction": (_FIXED_ADVICE, ()),
    "tram": (_FIXED_ADVICE, ()),
    "bus_lane": (_MUNICIPAL_ADVICE, ()),
    "bus_lane_use": ("Choose a street with a bus line, or open the city again with a GTFS feed.", ()),
    "bus_lane_width": (_WIDTH_ADVICE, ("width_m", "lanes")),
    "bus_delay": ("Add a bus lane on that line, or remove the edit that slows it.", ()),
    "pedestrian_area": (_MUNICIPAL_ADVICE, ()),
    "ztl": (_MUNICIPAL_ADVICE, ()),
    "cycle_lane": ("Choose an edit that keeps the street's directions and adds no lane.", ()),
    "protected": ("Unprotect the street, here or in your rules file.", ()),
    "area": ("Choose a street inside the area, or open the city again with a larger area.", ()),
    "bus_route": ("Keep open the directions and turns that buses use. The map's view “Bus lines” shows them.", ()),
    "bus_stop": ("Keep both directions open here, or choose a section without a stop.", ()),
    "fixed_route": ("Tick “To through traffic only”, or choose a street without a fixed route.", ()),
    "speed_increase": ("Enter a lower limit.", ()),
    "residential_traffic": (_TRAFFIC_ADVICE, ()),
    "school_traffic": (_TRAFFIC_ADVICE, ()),
    "signal_warrant": ("Try a different main road, a turn bay or a turn ban instead.", ()),
    "pedestrian_crossing": ("If the junction has no pedestrian crossing, record that.", ("pedestrian_crossing",)),
    "roundabout_space": ("Enter the diameter that is available, or permit a roundabout.", ("diameter_m", "roundabout")),
}
PAIRABLE_RULES = {rule for rule, (advice, _) in ADVICE.items() if advice == _PAIR_ADVICE}
PAIRABLE_RULES |= {"direction_flip", "lane_continuity"}
_INSTRUCTION_PATTERN = re.compile(r"(?<=\.) (If it has no crossing, s|S)pecify [^.]* (in a rules file|with --\w+)\.$")


@dataclass(frozen=True)
class Remedy:
    """`reason` is the violation's message without its instruction for a rules file or the command line."""

    reason: str
    advice: str
    corrections: tuple[Form, ...]
    conflicting_edits: tuple[int, ...]  # indices into the plan
    is_waivable: bool  # an edit that is a fact, such as road works, may violate this rule


def build_remedy(network: Network, violation: Violation, plan: Plan, locations: Sequence[EditLocation]) -> Remedy:
    """Return the remedy for a violation of `plan`. `locations` has the location of each of its edits."""
    advice, correction_names = ADVICE.get(violation.rule, (_DEFAULT_ADVICE, ()))
    reason = _INSTRUCTION_PATTERN.sub("", violation.message)
    is_waivable = violation.rule not in ESSENTIAL_RULES
    if (index := violation.edit) is None:
        return Remedy(reason, advice, (), (), is_waivable)
    forms = build_correction_forms(network, locations[index]) if correction_names else {}
    conflicts = _find_conflicts(plan[:index], plan[index]) if violation.rule == "conflict" else ()
    return Remedy(
        reason, advice, tuple(forms[name] for name in correction_names if name in forms), conflicts, is_waivable
    )


def build_correction_forms(network: Network, location: EditLocation) -> dict[str, Form]:
    """Return the forms of the corrections that are possible at `location`, by the key that each sets."""
    if location.type == "junction":
        fixed: dict[str, object] = {"junction": location.junctions[0]}
        diameter = FormField("diameter_m", "Largest outer diameter, m", "number", None, True, 1, 500)
        return {
            "diameter_m": Form("Enter the diameter", fixed, (diameter,)),
            "roundabout": Form("Permit a roundabout", fixed | {"roundabout": True}),
            "pedestrian_crossing": Form("It has no crossing", fixed | {"pedestrian_crossing": False}),
        }
    edges = location.edges if location.type == "section" else location.edges[:1]
    fixed = {"edges": [*map(int, edges)]}
    width = FormField("width_m", "Narrowest width between the kerbs, m", "number", None, True, 1.5, 60)
    classes = tuple(Choice(name.upper(), name) for name in "abcdef")
    forms = {
        "width_m": Form("Enter the width", fixed, (width,)),
        "new_lane": Form("Permit widening by one lane", fixed | {"new_lane": True}),
        "design_class": Form(
            "Enter the class", fixed, (FormField("design_class", "Legal class", "choice", None, True, choices=classes),)
        ),
    }
    if not network.sumo:  # a SUMO model's lanes are changed in the model
        forms["lanes"] = Form("Enter the lane count", fixed, _build_lane_fields(network, edges))
    return forms


def _build_lane_fields(network: Network, edges: tuple[int, ...]) -> tuple[FormField, ...]:
    lanes, is_assumed = network.base_state.lanes, network.get_street(edges[0]).lanes_basis is Provenance.ASSUMED
    return tuple(
        FormField(
            *(name, f"Lanes to the {COMPASS_POINTS[compute_compass_index(network, section)]}", "number"),
            is_required=True,
            minimum=1,
            maximum=8,
            hint=f"{'Assumed' if is_assumed else 'Now'}: {lanes[section[0]]}",
        )
        for name, section in (("lanes", edges), ("opposite_lanes", reverse_section(edges)))
        if lanes[list(section)].all()
    )


def _find_conflicts(plan: Plan, edit: Edit) -> tuple[int, ...]:
    return tuple(index for index, other in enumerate(plan) if not set(other.resources).isdisjoint(edit.resources))

"""The names under which a report shows the rules."""

from trafficopt.core.messages import Message, capitalize_first

RULE_TITLES = {
    "area": Message("Study area"),
    "bus_delay": Message("Delay to bus lines"),
    "bus_lane": Message("Bus lanes"),
    "bus_lane_use": Message("Buses in a bus lane"),
    "bus_lane_width": Message("Room for a bus lane"),
    "bus_route": Message("Bus routes"),
    "bus_stop": Message("Bus stops"),
    "conflict": Message("No conflicting edits"),
    "cycle_lane": Message("Cycle lanes"),
    "dead_end": Message("No new dead ends"),
    "detour": Message("Length of detours"),
    "direction_flip": Message("Consistent one-way direction"),
    "divided_road": Message("Divided roads"),
    "edit_budget": Message("Number of edits"),
    "fire_access": Message("Access from fire stations"),
    "fixed_route": Message("Fixed routes of the SUMO model"),
    "hospital_access": Message("Access to hospitals"),
    "it_bus_width": Message("Lane width for buses (Italy)"),
    "it_design_width": Message("Design lane width (Italy)"),
    "it_lane_width": Message("Legal lane width (Italy)"),
    "it_minimum_lanes": Message("Minimum number of lanes (Italy)"),
    "it_separate_carriageways": Message("Separate carriageways (Italy)"),
    "junction_balance": Message("Entry and exit at each junction"),
    "known_facts": Message("No edit on assumed data"),
    "lane_continuity": Message("Lane continuity"),
    "lane_width": Message("Lane width"),
    "money_budget": Message("Cost budget"),
    "motorway": Message("Motorways and trunk roads"),
    "new_lane": Message("Room for a new lane"),
    "pedestrian_area": Message("Pedestrian areas"),
    "pedestrian_crossing": Message("Protected pedestrian crossings"),
    "protected": Message("Protected streets"),
    "reachable": Message("Access to every address"),
    "residential_traffic": Message("Traffic on residential streets"),
    "roundabout": Message("Existing roundabouts"),
    "roundabout_space": Message("Room for a roundabout"),
    "school_traffic": Message("Traffic at schools"),
    "signal_warrant": Message("Enough traffic for a signal"),
    "speed_increase": Message("Raised speed limits"),
    "tram": Message("Tram tracks"),
    "u_turn": Message("No forced U-turns"),
    "via_restriction": Message("Turn restrictions across two junctions"),
    "ztl": Message("Limited-traffic zone"),
}


def get_rule_title(rule_id: str) -> str:
    """Return the title of a built-in rule. That of a user's rule is its id, written as words."""
    return RULE_TITLES.get(rule_id) or capitalize_first(rule_id.replace("_", " "))

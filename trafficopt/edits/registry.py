"""The kinds of edit by name."""

import numpy as np

from trafficopt.core.errors import InputError
from trafficopt.edits.base import Edit, normalize_keyword
from trafficopt.edits.plan import compute_delta
from trafficopt.network.arrays import Floats
from trafficopt.network.model import Network
from trafficopt.network.sections import find_open_sections

EDIT_KINDS: dict[str, type[Edit]] = {}


def register_edit_kind[Kind: type[Edit]](edit_class: Kind) -> Kind:
    """Class decorator that makes `edit_class` available to plan files, the rules and the search."""
    EDIT_KINDS[edit_class.kind] = edit_class
    return edit_class


def list_edit_kinds(selection: str | None = None) -> list[type[Edit]]:
    """Return the registered kinds by their `order`: all, or those in the comma-separated kinds and groups `selection`.

    Raises `InputError` if a name in `selection` is unknown, or is not of a kind that the search proposes.
    """
    kinds = sorted(EDIT_KINDS.values(), key=lambda edit_class: (edit_class.order, edit_class.kind))
    if selection is None:
        return kinds
    kinds = [edit_class for edit_class in kinds if edit_class.is_searched]
    names = {str(normalize_keyword(name)) for name in selection.split(",")}
    known_names = [*dict.fromkeys(edit_class.group for edit_class in kinds), *(edit_class.kind for edit_class in kinds)]
    if unknown_names := sorted(names.difference(known_names)):
        raise InputError(f"--edit-kinds has {unknown_names[0]!r:.60}, but takes only: {', '.join(known_names)}.")
    return [edit_class for edit_class in kinds if names & {edit_class.kind, edit_class.group}]


def enumerate_candidates(network: Network, flows: Floats | None = None, selection: str | None = None) -> list[Edit]:
    """Return the edits of `list_edit_kinds(selection)` that apply to the initial state.

    Without `selection`, the kinds that change bus lanes are omitted.
    Those of a section are adjacent. `flows` is in vehicles per hour by movement, and zero by default.
    """
    flows = np.zeros(len(network.movements.entry)) if flows is None else flows
    section_indices = {section: index for index, section in enumerate(find_open_sections(network))}
    kinds = [kind for kind in list_edit_kinds(selection) if selection or not kind.changes_bus_lanes]
    candidates = [edit for kind in kinds for edit in kind.enumerate_candidates(network, flows)]
    if network.given_delta:
        candidates = [edit for edit in candidates if _is_applicable(edit, network)]
    return sorted(candidates, key=lambda edit: section_indices.get(edit.edges, len(section_indices)))


def _is_applicable(edit: Edit, network: Network) -> bool:
    try:
        compute_delta(edit, network.initial_state)
    except InputError:
        return False
    return True

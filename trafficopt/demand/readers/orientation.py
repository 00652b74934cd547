"""Determines from its captions whether the rows of a square matrix are origins or destinations."""

import re
from collections.abc import Sequence

from trafficopt.tables import split_words

_ROLES = {
    "origin": (
        r"origin[ei]?s?|orig|from|partenz[ae]|provenienza|quellen?|quell(zone|bezirk)|von|depart|orige[mn]|desde|ozone"
        r"|herkomst|productions?",
        "o da de q van start",
    ),
    "destination": (
        r"destinations?|destinazion[ei]|dest|to|arriv[oi]|ziele?|ziel(zone|bezirk)|nach|vers|arrivee|destino|hacia"
        r"|dzone|bestemming|naar|attractions?",
        "d a z end",
    ),
}
_ROW_MARKER = re.compile(r"[↓⇓▼]|\b(rows?|down|rig(a|he)|zeilen?|lignes?)\b", re.IGNORECASE)
_COLUMN_MARKER = re.compile(r"[→⇒►>]|\b(columns?|cols?|across|colonn[ae]s?|spalten?)\b", re.IGNORECASE)
_OPPOSITE = {"origin": "destination", "destination": "origin"}


def find_row_role(caption: str) -> str | None:
    """Return "origin" or "destination" for a corner cell such as `To\\From`, or None if it names neither.

    The first role is that of the rows, unless an arrow or a word such as "columns" says otherwise.
    """
    return find_marked_role(caption) or next(iter(list_roles(caption)), None)


def find_marked_role(caption: str) -> str | None:
    """Return the role of the rows if `caption` marks it explicitly, as "rows: destinations" or "From →" do."""
    has_both_roles = len(set(list_roles(caption))) == 2
    for segment in re.split(r"[\\/|;,\n]|(?<=[↓→)])(?=.*[↓→(])", caption):
        if len(roles := list_roles(segment, allow_initials=has_both_roles)) == 1:
            if _ROW_MARKER.search(segment):
                return roles[0]
            if _COLUMN_MARKER.search(segment):
                return _OPPOSITE[roles[0]]
    return None


def list_roles(caption: str, *, allow_initials: bool = False) -> list[str]:
    """Return the roles that `caption` names, in order. Initials such as O and D count only if both roles occur."""
    words = split_words(re.sub(r"(?i)^([od])[_ ](?=zone)", r"\1", caption))
    words = [part for word in words for part in _split_joined_roles(word)]
    roles, all_roles = _match_roles(words, with_initials=False), _match_roles(words, with_initials=True)
    if len(set(roles)) < 2 and (allow_initials or len(set(all_roles)) == 2):
        return all_roles
    return roles


def _split_joined_roles(word: str) -> tuple[str, ...]:
    """Split a word that names both roles with no separator, such as "destorig"."""
    for first, second in _OPPOSITE.items():
        if match := re.fullmatch(f"(?P<first>{_ROLES[first][0]})(?P<second>{_ROLES[second][0]})", word):
            return match["first"], match["second"]
    return (word,)


def _match_roles(words: Sequence[str], *, with_initials: bool) -> list[str]:
    return [
        role
        for word in words
        for role, (pattern, initials) in _ROLES.items()
        if re.fullmatch(pattern, word) or (with_initials and word in initials.split())
    ]

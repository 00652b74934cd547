"""Loads the rules and limits that the rule packs and the user's rule files declare."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import clingo

from trafficopt.core.errors import InputError
from trafficopt.core.messages import Message, join_messages
from trafficopt.files.directories import BUNDLED_DIRECTORY
from trafficopt.rules.asp_program import AnswerSet, AspProgram, Term, build_atom
from trafficopt.rules.check_result import NotChecked, Violation
from trafficopt.rules.paths import NO_LIMIT
from trafficopt.rules.settings import Settings
from trafficopt.tables.name_suggestions import format_suggestion

PACK_DIRECTORY = BUNDLED_DIRECTORY / "constraints"
NATIONAL_PACKS = {"IT": "italy"}  # by ISO 3166-1 alpha-2 code

_MEASURES = ("cut_off", "detour_m", "hospital_delay_s", "fire_delay_s", "overlap", "edits", "cost_eur")
_LEVELS = ("law", "design_reference", "policy")
_CITATION_SUFFIXES = {
    "read": Message(" (checked against the text)"),
    "secondary": Message(" (from a secondary source)"),
    "unchecked": Message(" (not checked against the text)"),
    "practice": Message(" (engineering practice, not a standard)"),
    "planner": "",
}
_DECLARATION_SIGNATURES = (
    *("rule/2", "citation/3", "message/2", "needs/2", "missing/2", "default/2", "limit/2"),
    *("cap/3", "off/1", "essential/1", "priority/2"),
)


@dataclass(frozen=True, slots=True)
class Rule:
    level: str
    citation: str  # including how the source was verified
    required_data: list[str]


class RuleSet:
    """The rules under `settings`. `available_data` names the kinds of input data that the scenario has.

    Raises `InputError` if a rule file is invalid, or `settings` names an unknown pack, limit or rule.
    """

    def __init__(self, settings: Settings, available_data: Iterable[str] = ()) -> None:
        self._source, self.available_data = settings.source, frozenset(available_data)
        # Before the country is known, a rules file is validated against every pack.
        packs = tuple(NATIONAL_PACKS.values()) if settings.packs is None else settings.packs
        known_packs = {path.stem for path in PACK_DIRECTORY.glob("*.lp")} - {"engine", "advice", "junctions"}
        self._check_names("packs", "pack", packs, known_packs)
        # National packs extend the general one, which also has the essential rules.
        paths = [PACK_DIRECTORY / f"{name}.lp" for name in dict.fromkeys(("engine", "general", "junctions", *packs))]
        self.program = AspProgram([*paths, *settings.rule_files])
        self.atoms = [
            *build_setting_atoms(settings),
            *(build_atom("have", name) for name in sorted(self.available_data)),
        ]
        declarations = AspProgram([*paths, PACK_DIRECTORY / "advice.lp", *settings.rule_files]).solve_predicates(
            _DECLARATION_SIGNATURES, atoms=self.atoms, strict=True
        )
        self._templates = {str(name): str(text) for name, text in declarations["message"]}
        self._missing_data_reasons = {str(name): Message(str(text)) for name, text in declarations["missing"]}
        self.limits = {str(name): value for name, value in declarations["limit"]}
        self._declared_rules = {
            str(rule_id): self._build_rule(str(rule_id), str(level), declarations)
            for rule_id, level in sorted(declarations["rule"], key=str)
        }
        self._check_names("limits", "limit", settings.limits, {str(name) for name, _ in declarations["default"]})
        advice_ids = (str(rule_id) for rule_id, _ in declarations["priority"])
        self._check_names("off", "rule", settings.off, {*self._declared_rules, *advice_ids})
        self.inactive_ids = {str(rule_id) for (rule_id,) in declarations["off"]}
        if essential_ids := self.inactive_ids & {str(rule_id) for (rule_id,) in declarations["essential"]}:
            raise InputError(
                f"{self._source}, off: rule '{min(essential_ids)}' cannot be disabled, because a plan that violates it "
                "cannot be simulated. Remove it from `off`."
            )
        self.rules = {
            rule_id: rule for rule_id, rule in self._declared_rules.items() if rule_id not in self.inactive_ids
        }
        self._measure_limits = [
            (str(rule_id), str(measure), limit)
            for rule_id, measure, limit in sorted(declarations["cap"], key=str)
            if self.is_active(rule_id)
        ]
        self._check_names("cap", "measure", [measure for _, measure, _ in self._measure_limits], _MEASURES)
        if invalid_ids := [rule_id for rule_id, _, limit in self._measure_limits if not isinstance(limit, int)]:
            raise InputError(f"{self._source}: the `cap` of rule '{invalid_ids[0]}' is not an integer. Correct it.")

    def is_active(self, rule_id: Term) -> bool:
        """Return whether `rule_id` is enabled. Raises `InputError` if it is not declared."""
        if rule_id not in self._declared_rules:
            raise InputError(
                f"{self._source}: rule '{rule_id}' is used, but rule({rule_id},Level) is not declared. "
                f"{format_suggestion(str(rule_id), self._declared_rules)}"
            )
        return rule_id in self.rules

    def get_limit(self, measure: str) -> int:
        """Return the lowest limit of an active rule on `measure`, or `NO_LIMIT`."""
        return min((int(limit) for _, name, limit in self._measure_limits if name == measure), default=NO_LIMIT)

    def check_limit(self, measure: str, value: int, edit_index: int | None, **message_values: Term) -> list[Violation]:
        """Return a violation for each rule whose limit on `measure` is less than `value`."""
        return [
            self.build_violation(rule_id, {**message_values, "value": value, "limit": limit}, edit_index)
            for rule_id, name, limit in self._measure_limits
            if name == measure and value > int(limit)
        ]

    def build_violation(self, rule_id: str, message_values: Mapping[str, object], edit_index: int | None) -> Violation:
        rule = self.rules[rule_id]
        return Violation(rule_id, rule.level, rule.citation, self.format_message(rule_id, message_values), edit_index)

    def format_message(self, message_id: str, message_values: Mapping[str, object]) -> str:
        """Return the message of a rule or site check. The placeholder `{width_m}` is the value `width_cm` in metres."""
        values = {**self.limits, **message_values}

        def format_value(name: str) -> str:
            if isinstance(centimetres := values.get(name.removesuffix("_m") + "_cm"), int):
                return Message("{value:.2f}", value=centimetres / 100)
            if isinstance(value := values.get(name, Message("unknown")), int):
                return Message("{value:,}", value=value)
            return value if isinstance(value, str) else str(value)

        template = self._templates.get(message_id, message_id)
        return Message(template, **{name: format_value(name) for name in re.findall(r"\{(\w+)\}", template)})

    def list_unchecked_rules(self, *, has_flows: bool) -> tuple[NotChecked, ...]:
        """Return the active rules whose required data is missing."""
        available_data = self.available_data | {"traffic"} if has_flows else self.available_data
        return tuple(
            NotChecked(
                rule_id,
                self._missing_data_reasons.get(missing[0], Message("there is no data on {data}", data=missing[0])),
            )
            for rule_id, rule in self.rules.items()
            if (missing := [name for name in rule.required_data if name not in available_data])
        )

    def _build_rule(self, rule_id: str, level: str, declarations: AnswerSet) -> Rule:
        self._check_names(f"rule {rule_id}", "level", [level], _LEVELS)
        citations = sorted(
            (str(text), str(source)) for name, text, source in declarations["citation"] if name == rule_id
        )
        if not citations or rule_id not in self._templates:
            example = f'message({rule_id},"...")' if citations else f'citation({rule_id},"...",planner)'
            raise InputError(f"{self._source}, rule {rule_id}: a citation and a message are required. Add {example}.")
        self._check_names(f"rule {rule_id}", "citation source", [source for _, source in citations], _CITATION_SUFFIXES)
        return Rule(
            level=level.replace("_", " "),
            citation=join_messages(
                (join_messages([Message(text), _CITATION_SUFFIXES[source]], "") for text, source in citations), "; "
            ),
            required_data=sorted(str(data) for name, data in declarations["needs"] if name == rule_id),
        )

    def _check_names(self, key: str, category: str, names: Iterable[str], known_names: Collection[str]) -> None:
        for name in names:
            if name not in known_names:
                raise InputError(
                    f"{self._source}, {key}: unknown {category} '{name}'. {format_suggestion(name, known_names)}"
                )


def select_packs(settings: Settings, country: str | None) -> tuple[Settings, str]:
    """Return `settings` with the packs of `country`, unless it lists packs, and a note if the country has no pack."""
    if settings.packs is not None:
        return settings, ""
    if country in NATIONAL_PACKS:
        return replace(settings, packs=("general", NATIONAL_PACKS[country])), ""
    if settings.off:  # one rules file may serve cities in several countries
        national_ids = RuleSet(Settings()).rules.keys() - RuleSet(Settings(packs=())).rules.keys()
        settings = replace(settings, off=tuple(rule_id for rule_id in settings.off if rule_id not in national_ids))
    reason = (
        Message("There is no rule pack for the country {country}", country=country)
        if country
        else Message("The country is unknown (set it with --country)")
    )
    return (
        replace(settings, packs=("general",)),
        Message(
            "{reason}, so only the general rule pack applies. No national law or design standard is checked.",
            reason=reason,
        ),
    )


def build_setting_atoms(settings: Settings) -> list[clingo.Symbol]:
    """Return the limits, budgets and disabled rules of `settings` as `given/2` and `off/1` atoms."""
    limits = {**settings.limits, "budget_edits": settings.max_edits, "budget_eur": settings.budget_eur}
    return [
        *(build_atom("given", name, int(value)) for name, value in limits.items() if value is not None),
        *(build_atom("off", rule_id) for rule_id in settings.off if rule_id),
    ]

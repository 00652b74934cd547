"""The models of result.json, validation.json, run.json and the batch records. Imports no numerical library.

A field that a later release added has a default. Unknown keys are preserved, and unset fields are not written.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from trafficopt.core.messages import Message, MessageData, decode_message, join_messages

RECORD_FORMAT = 1
HARM_THRESHOLD_PCT = 0.3  # a confidence interval of travel time that reaches this does not rule out harm
MIN_EFFECT_PCT = 0.05  # a nearly deterministic model gives a narrow interval to any difference, however small

PlanStatus = Literal["recommended", "screened", "rejected", "no_gain"]
ScenarioOutcome = Literal["holds", "neutral", "harms", "failed"]

MODEL_NAMES = {"microscopic": Message("microscopic"), "mesoscopic": Message("mesoscopic")}
_NO_MICRO_VERDICT = Message("Screened in mesoscopic SUMO only, with no microscopic confirmation.")
_OUTDATED_MICRO_VERDICT = Message(
    "The plan is not confirmed. This check is from an earlier release, which simulated no junction interiors, "
    "nothing outside the subarea, and no SUMO model in its own configuration. Evaluate the plan again."
)

_Finite = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=-1e15, le=1e15)]
_Count = Annotated[int, Field(ge=0, le=10**15)]
_Flag = Annotated[bool, Field(strict=True)]


@dataclass(frozen=True)
class Change:
    """A KPI's means over paired replications. A negative `change_pct` is an improvement."""

    before: _Finite
    after: _Finite
    change_pct: _Finite
    ci95_pct: tuple[_Finite, _Finite]

    @property
    def is_improvement(self) -> bool:
        return self.ci95_pct[1] < 0

    @property
    def is_deterioration(self) -> bool:
        return self.ci95_pct[0] > 0

    @property
    def is_harmful(self) -> bool:
        """Whether the KPI rises significantly, and by at least `MIN_EFFECT_PCT`."""
        return self.is_deterioration and self.change_pct >= MIN_EFFECT_PCT


_OptionalChange = Annotated[Change | None, Field(exclude_if=lambda change: change is None)]


class Record(BaseModel):
    """A JSON object in a stored file."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="allow", serialize_by_alias=True)


class VersionedRecord(Record):
    """The top-level object of a file in a run directory."""

    format: int


class TranslatableRecord(VersionedRecord):
    """A record whose texts a later report can translate."""

    messages: dict[str, MessageData] = {}  # by English text

    def restore_message(self, text: str) -> str:
        """Return the `Message` from which a `text` of this record was written, or `text` if none was stored."""
        return decode_message(self.messages[text]) if text in self.messages else text


class KpisRecord(Record):
    travel_time_h: Change
    delay_h: Change
    fuel_l: Change
    co2_kg: Change
    person_time_h: _OptionalChange = None
    nox_kg: _OptionalChange = None
    pm_kg: _OptionalChange = None

    @field_validator("*")
    @classmethod
    def _check_interval(cls, change: Change | None) -> Change | None:
        if change and not change.ci95_pct[0] <= change.change_pct <= change.ci95_pct[1]:
            raise ValueError("change_pct is outside ci95_pct")
        return change


class PairRecord(Record):
    before: _Finite
    after: _Finite


class ComparisonRecord(Record):
    """A plan against the baseline, in one model and for one demand."""

    significant: _Flag = False
    kpis: KpisRecord | None = None
    teleports: PairRecord | None = None
    unfinished: PairRecord | None = None
    speed_kph: PairRecord | None = None
    seeds: tuple[int, ...] = ()
    judged_kpi: Literal["travel_time_h", "person_time_h"] = "travel_time_h"  # that to which `significant` refers

    @property
    def judged_time(self) -> Change | None:
        return getattr(self.kpis, self.judged_kpi, None)


class MicroRecord(ComparisonRecord):
    stored_confirmed: _Flag = Field(alias="confirmed")
    stored_verdict: str = Field("", alias="verdict")
    whole_city: _Flag = True
    city_change_pct: _Finite | None = None
    subarea_count: _Count | None = None

    @property
    def is_outdated(self) -> bool:
        """Whether the plan passed the first release's check, which confirms nothing. A failure in it still counts."""
        return self.stored_confirmed and self.subarea_count is None

    @property
    def confirmed(self) -> bool:
        return self.stored_confirmed and not self.is_outdated

    @property
    def verdict(self) -> str:
        return _OUTDATED_MICRO_VERDICT if self.is_outdated else self.stored_verdict

    @property
    def covers_whole_network(self) -> bool:
        """The first release wrote no `subarea_count`, and its `kpis` cover only the simulated subarea."""
        return self.whole_city or self.subarea_count is not None

    def build_summary(self) -> dict[str, Any]:
        """Return the fields that the HTTP service reports, with the current `confirmed` and `verdict`."""
        field_names = {"kpis", "teleports", "unfinished", "whole_city", "city_change_pct", "subarea_count"}
        return self.model_dump(include=field_names) | {"confirmed": self.confirmed, "verdict": self.verdict}


class OtherPeakRecord(ComparisonRecord):
    kpis: KpisRecord
    period: str


class StepMeasurement(Record):
    """The search's SUMO test of the edits that it added in one step. A negative change is an improvement.

    The search selects the steps with a large measured gain, so the value is biased towards a gain.
    """

    edit_numbers: tuple[_Count, ...]  # 1-based positions in plan.json of the edits that share this measurement
    kpi: Literal["travel_time_h", "person_time_h"]
    model: Literal["microscopic", "mesoscopic"]
    seed_count: _Count
    change_h: _Finite
    standard_error_h: _Finite
    change_pct: _Finite  # of the whole network's `kpi` without the plan
    standard_error_pct: _Finite


class LaneVariantEstimate(Record):
    """The route model's estimate of an edit's own effect, if the assumed lane counts around it are wrong."""

    lane_change: int  # in each open direction of the varied segments
    segment_count: _Count
    estimate_pct: _Finite | None  # None if the edit is not applicable to those lanes


class EditRecord(Record):
    """An edit's entry in plan.json, whose keys depend on its `kind`, with its description."""

    kind: str
    description: str = ""
    cost_basis: str = ""
    estimate_pct: _Finite | None = None
    measurement: StepMeasurement | None = None
    lane_variants: tuple[LaneVariantEstimate, ...] = ()


class RulesRecord(Record):
    costs_eur: tuple[int, ...] = ()
    disabled: tuple[str, ...] = ()


class AppraisalRecord(Record):
    total_eur: _Finite  # per year
    payback_years: float | None = None


class GivenRecord(ComparisonRecord):
    """The edits of `--given` against today."""

    kpis: KpisRecord
    edits: tuple[EditRecord, ...]
    recovered_pct: _Finite | None = None
    net_recovered_pct: _Finite | None = None


class WithdrawalRecord(Record):
    scenarios: tuple[str, ...]  # the validation scenarios that the plan harms
    original_verdict: str = ""


class ResultRecord(ComparisonRecord, TranslatableRecord):
    """result.json. Display `status`, `recommended` and `verdict`: the `stored_` fields can be outdated."""

    kpis: KpisRecord
    teleports: PairRecord
    unfinished: PairRecord
    method: str
    network: str = ""
    period: str = ""
    stored_verdict: str = Field("", alias="verdict")
    stored_status: PlanStatus | None = Field(None, alias="status")
    stored_recommended: _Flag | None = Field(None, alias="recommended")
    model: Literal["microscopic", "mesoscopic"] = "mesoscopic"  # the source of `kpis`
    calibrated: _Flag = False
    trips: _Count
    demand: str = ""
    edits: tuple[EditRecord, ...]
    sumo_runs: _Count | None = None
    wall_s: _Finite | None = None
    seed: int | None = None
    rules: RulesRecord = RulesRecord()
    credit: str = ""
    other_peak: OtherPeakRecord | None = None
    micro: MicroRecord | None = None
    micro_error: str = ""
    appraisal: AppraisalRecord | None = None
    given: GivenRecord | None = None
    withdrawn: WithdrawalRecord | None = None

    @property
    def status(self) -> PlanStatus:
        """Only a confirmed microscopic check gives "recommended", whatever an earlier release stored."""
        if self.stored_status not in (None, "recommended"):
            return self.stored_status
        if not self.edits or not self.significant:
            return "no_gain"
        if self.stored_recommended is False:
            return "rejected"
        if self.micro is None or self.micro.is_outdated:
            return "screened"
        return "recommended" if self.micro.confirmed else "rejected"

    @property
    def recommended(self) -> bool:
        return self.status == "recommended"

    @property
    def micro_kpis(self) -> KpisRecord | None:
        """The whole network's microscopic KPIs. None also for a gain in a failed check, as gridlock can cause one."""
        micro = self.micro
        if not (micro and micro.kpis and micro.covers_whole_network) or micro.is_outdated:
            return None
        return micro.kpis if micro.confirmed or not (micro.judged_time and micro.judged_time.is_improvement) else None

    @property
    def headline_kpis(self) -> KpisRecord:
        """The KPIs to quote, which come from `headline_model`."""
        return self.micro_kpis or self.kpis

    @property
    def headline_model(self) -> str:
        return "microscopic" if self.micro_kpis else self.model

    @property
    def is_legacy_screened(self) -> bool:
        """Whether an earlier release recommended the plan without a microscopic check, or with an outdated one."""
        return self.status == "screened" and self.stored_status != "screened"

    @property
    def verdict(self) -> str:
        prefix = Message("Screened only: the microscopic check is outdated.") if self.micro else _NO_MICRO_VERDICT
        verdict = self.restore_message(self.stored_verdict)
        return join_messages(filter(None, [prefix, verdict]), " ") if self.is_legacy_screened else verdict

    def withdraw_plan(self, harmed_scenarios: Iterable[str]) -> ResultRecord:
        """Return the record as rejected, with `harmed_scenarios` added to `withdrawn`. A failed plan is unchanged."""
        withdrawal = self.withdrawn or WithdrawalRecord(scenarios=(), original_verdict=self.verdict)
        scenarios = tuple(dict.fromkeys([*withdrawal.scenarios, *harmed_scenarios]))
        if not (self.withdrawn or (scenarios and self.status in ("recommended", "screened"))):
            return self
        return self.model_copy(
            update={
                "stored_verdict": Message(
                    "The plan is not recommended: validation found harm in: {names}.", names=join_messages(scenarios)
                ),
                "stored_status": "rejected",
                "stored_recommended": False,
                "withdrawn": withdrawal.model_copy(update={"scenarios": scenarios}),
            }
        )


class ScenarioRecord(ComparisonRecord):
    name: str
    description: str = ""
    outcome: ScenarioOutcome
    note: str = ""
    trips: _Count = 0
    agent_edits: tuple[EditRecord, ...] | None = None  # None if the agent was not queried


class ValidationRecord(TranslatableRecord):
    """validation.json."""

    verdict: str = ""
    scenarios: tuple[ScenarioRecord, ...]
    screening_only: _Flag = False
    notes: tuple[str, ...] = ()


class _ScenarioArguments(Record, extra="forbid"):
    city: str | None = None
    network: str | None = None
    od: str | None = None
    zones: str | None = None
    trips: int | None = None
    area: str | None = None
    rules: str | None = None
    period: str | None = None
    country: str | None = None  # ISO 3166-1 alpha-2
    date: str | None = None  # ISO 8601
    od_filter: list[str] | None = None  # each is COLUMN=VALUE
    gtfs: str | None = None


class _StudyArguments(Record, extra="forbid"):
    plan: dict[str, Any] | None = None
    keep: dict[str, Any] | None = None
    given: dict[str, Any] | None = None
    objective: str | None = None
    agent: str | None = None
    max_edits: int = 10
    sumo_runs: int | None = None
    minutes: float | None = None
    method: str = "dqn"
    reward: str = "mixed"
    edit_kinds: str | None = None
    micro: bool = False
    seed: int = 0


class SetupRecord(VersionedRecord):
    """run.json: the arguments of `load_scenario`, those of `optimize` or `evaluate`, and digests of the inputs."""

    lock_file: str | None = None  # None in the first release
    scenario: _ScenarioArguments
    options: _StudyArguments
    digests: dict[str, Any]


class BatchRecord(Record):
    """A file in batch-records/. Input files are represented by their digests."""

    options: dict[str, Any] | None = None  # those that determine the run's result
    validated: bool | str | None = None  # the value of `validate` in the last validation
    error: str | None = None  # why the last attempt failed

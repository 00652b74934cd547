import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from lxml import html
from samples import build_grid, build_town

from trafficopt.core.messages import Message
from trafficopt.edits import EDIT_KINDS, apply_plan
from trafficopt.edits.plan_file import read_plan
from trafficopt.network.model import CoordinateSystem, Junction, Network, Provenance, Segment, Street
from trafficopt.report import write_report
from trafficopt.report.comparison import compare_runs
from trafficopt.results.appraisal import ObjectiveChange, compute_appraisal
from trafficopt.results.edit_description import describe_edit, describe_edits
from trafficopt.results.effects import AddedTraffic, Effects, ZoneChange
from trafficopt.results.given import GivenWorks
from trafficopt.results.junctions import compare_junctions
from trafficopt.results.records import LaneVariantEstimate, StepMeasurement
from trafficopt.results.result import Flows, MicroCheck, OtherPeak, RejectedEdit, SearchStatistics
from trafficopt.results.serialization import write_result_files
from trafficopt.results.statistics import Change, Comparison
from trafficopt.results.validation import ScenarioResult, Validation
from trafficopt.rules import Check, NotChecked, RuleEngine, Violation
from trafficopt.rules.unit_values import build_unit_values
from trafficopt.study.result import Result
from trafficopt.study.validation.runner import save_validation

SCRIPT_INJECTION = "</script><script>document.title='run'</script><!--"
TOWN_PLAN = [
    {"kind": "reverse", "street": "Via Roma", "from": "Corso Verdi", "to": "Corso Volta"},
    {"kind": "make_one_way", "street": "Via Po", "from": "Corso Dante", "to": "Corso Verdi"},
    {"kind": "ban_turn", "node": 11, "from_street": "Via Pisa", "heading": "east", "turn": "left"},
    {
        "kind": "add_turn_lane",
        "node": 7,
        "from_street": "Corso Volta",
        "heading": "north",
        "turn": "left",
        "length_m": 40,
    },
    {
        "kind": "set_turn_lanes",
        "node": 6,
        "from_street": "Viale Università",
        "heading": "east",
        "lanes": "left|through;right",
    },
    {"kind": "set_junction_control", "node": 10, "control": "roundabout"},
    {"kind": "set_speed_limit", "street": "Corso Cavour", "speed_kph": 30},
    {
        "kind": "close_street",
        "street": "Via Po",
        "from": "Corso Volta",
        "to": "Corso Cavour",
        "through_traffic_only": True,
    },
]


@pytest.fixture(scope="session")
def square_network():
    """A square of 200 m. Its south side is one-way to the east, and its west side has no name."""
    corners = np.array([[0, 0], [200, 0], [200, 200], [0, 200]], dtype=float)
    streets = [
        Street(SCRIPT_INJECTION, "primary", (2, 0), (13.9, 13.9), Provenance.TAGGED),
        Street("=1+1", "secondary", (1, 2), (13.9, 13.9), Provenance.PROVIDED),
        Street("Via dell'Università", "residential", (1, 1), (8.3, 8.3)),
        Street("", "residential", (1, 1), (8.3, 8.3)),
    ]
    return Network(
        name="=1+1",
        junctions=tuple(
            Junction(f"j{index}", x, y, signal=index == 1) for index, (x, y) in enumerate(corners.tolist())
        ),
        segments=tuple(
            Segment(
                street,
                (index, (index + 1) % 4),
                corners[[index, (index + 1) % 4]],
                (200, 200),
                (f"e{index}", f"-e{index}"),
            )
            for index, street in enumerate(streets)
        ),
        banned_turns=frozenset(),
        coordinate_system=CoordinateSystem("EPSG:32632", (-681000.0, -4849000.0)),
        credit="© The surveyors",
        notes=("Two streets were left out.",),
    )


@pytest.fixture(scope="session")
def screened_result(square_network):
    """Two edits with a significant gain: the south side becomes two-way, and a lane shifts on the east side."""
    plan = EDIT_KINDS["make_two_way"]((0,)), EDIT_KINDS["shift_lane"]((2,))
    kpis = {
        name: Change(2000.0, 1940.0, -3.0, (-3.5, -2.5)) for name in ("travel_time_h", "delay_h", "fuel_l", "co2_kg")
    }
    per_hour = np.array([900.0, 0, 500, 300, 80, 80, 80, 80]), np.array([600.0, 250, 500, 300, 80, 80, 80, 80])
    delay_s = np.array([90.0, 0, 15, 5, 0, 0, 0, 0]), np.array([30.0, 12, 15, 5, 0, 0, 0, 0])
    width_violation = Violation("lane_width", "law", "Road code, article 140", "The lanes would be 2.1 m wide.", 0)
    return Result(
        method="dqn",
        network=square_network,
        period="morning peak",
        trip_count=1500,
        peak_hour_trip_count=1200,
        demand_source="a gravity model",
        edits=tuple(
            describe_edit(square_network, edit, estimate) for edit, estimate in zip(plan, (-2.25, None), strict=True)
        ),
        comparison=Comparison(kpis, (1.0, 0.5), (0.0, 0.0), (25.0, 26.0), tuple(range(7001, 7011)), True),
        flows=Flows(apply_plan(square_network, plan), per_hour, delay_s),
        rule_check=Check(
            (), (NotChecked("bus_routes", "no bus routes"),), ("reach",), (("Measure it.",), ()), (9002, 500)
        ),
        retimed_signals=("North / East",),
        notes=("The demand is synthetic.",),
        seed=0,
        wall_s=75.0,
        search=SearchStatistics(6, 3, 40, 20.0, ((2, 1.0, True), (4, 0.5, False), (6, 3.2, True)), (0.1, 0.8, 0.4)),
        rejected_edits=(
            RejectedEdit(describe_edit(square_network, EDIT_KINDS["add_lane"]((4,)), -0.75), (width_violation,)),
        ),
        versions={"SUMO": "1.29"},
    )


@pytest.fixture(scope="session")
def no_gain_result(screened_result):
    """The same plan, with no significant gain on independent seeds."""

    def build_comparison(change):
        return replace(
            screened_result.comparison, kpis=dict.fromkeys(screened_result.comparison.kpis, change), significant=False
        )

    return replace(
        screened_result,
        edits=(),
        comparison=build_comparison(Change(2000.0, 2000.0, 0.0, (0.0, 0.0))),
        rule_check=replace(screened_result.rule_check, site_checks=(), costs_eur=()),
        retimed_signals=(),
        unconfirmed_plan=(screened_result.edits, build_comparison(Change(2000.0, 1998.0, -0.1, (-0.6, 0.4)))),
    )


@pytest.fixture(scope="session")
def comparison_factory(screened_result):
    """Builds a comparison in which every KPI changes by `change_pct`, with an interval of +/- `margin`."""

    def build_comparison(change_pct, margin=0.5, before=2000.0, **overrides):
        change = Change(before, before * (1 + change_pct / 100), change_pct, (change_pct - margin, change_pct + margin))
        kpis = dict.fromkeys(screened_result.comparison.kpis, change)
        return replace(screened_result.comparison, kpis=kpis, significant=change.is_improvement, **overrides)

    return build_comparison


@pytest.fixture(scope="session")
def confirmed_result(screened_result, comparison_factory):
    """The plan with all its checks. Microscopic SUMO covered the south-east corner."""
    zones = tuple(
        ZoneChange(name, "=1+1", xy, trip_count, comparison_factory(change_pct, before=100.0).kpis["travel_time_h"])
        for name, xy, trip_count, change_pct in [
            (SCRIPT_INJECTION, (50, 50), 900, -8),
            ("Still", (150, 50), 400, 0.2),
            ("Hill", (150, 150), 200, 3),
        ]
    )
    estimates = zip(screened_result.edits, (-2.25, -0.75), (-2.5, -3.1), strict=True)
    co2_kg = np.array([40.0, 0, 20, 12, 3, 3, 3, 3]), np.array([25.5, 10, 23, 12, 3, 3, 3, 3])
    return replace(
        screened_result,
        edits=tuple(
            replace(edit, estimate_pct=estimate_pct, so_far_pct=so_far_pct)
            for edit, estimate_pct, so_far_pct in estimates
        ),
        flows=replace(screened_result.flows, co2_kg=co2_kg),
        other_peak=OtherPeak("evening peak", comparison_factory(-1.25)),
        micro=MicroCheck(comparison_factory(-2, before=2000.0), 1000, np.array([False, True, False, False]), 71.0),
        effects=Effects(4.2, 12.5, 1.7, zones, (400.0, 430.0), (AddedTraffic(SCRIPT_INJECTION, 80, 140),)),
    )


class ReportPage:
    """A parsed page: its elements, and the data of its map."""

    def __init__(self, path):
        self.path = path
        self.root = html.fromstring(path.read_bytes())
        self.map = json.loads(self.root.get_element_by_id("map-data").text)

    def get_text(self, xpath):
        return " ".join(" ".join(element.text_content() for element in self.root.xpath(xpath)).split())


@pytest.fixture(scope="session")
def page_reader():
    return ReportPage


@pytest.fixture
def report_factory(tmp_path, monkeypatch):
    """Writes and parses report.html. The GeoPackage, which is slow to write, is omitted."""
    monkeypatch.setattr("trafficopt.report.run_report.write_geopackage", lambda *arguments: None)

    def write_and_parse_report(result):
        write_report(result, tmp_path / "run")
        return ReportPage(tmp_path / "run" / "report.html")

    return write_and_parse_report


@pytest.fixture(scope="session")
def result_factory(confirmed_result):
    """Builds a result for plan `entries` on `network`, with the real rule check and constant traffic."""

    def build_result(network, entries):
        plan = read_plan({"edits": entries}, network)
        states = network.base_state, apply_plan(network, plan)
        metrics = {"flow_per_h": 120.0, "delay_s": 12.5, "queue95_veh": 2.0, "saturation": 0.4, "los": "B"}
        return replace(
            confirmed_result,
            network=network,
            period=Message("morning peak"),
            demand_source=Message("synthetic"),
            notes=network.notes,
            edits=tuple(replace(edit, estimate_pct=-0.5, so_far_pct=-1.0) for edit in describe_edits(network, plan)),
            flows=Flows(states[1], *(tuple(scale * (state.lanes > 0) for state in states) for scale in (300.0, 10.0))),
            rule_check=replace(RuleEngine(network).check(plan), violations=()),
            junctions=compare_junctions(
                states, [pd.DataFrame(metrics, np.flatnonzero(state.is_open)) for state in states]
            ),
            micro=replace(confirmed_result.micro, is_microscopic=np.arange(len(network.junctions)) < 8),
            other_peak=replace(confirmed_result.other_peak, period=Message("evening peak")),
            effects=None,
            rejected_edits=(),
            retimed_signals=(),
        )

    return build_result


@pytest.fixture(scope="session")
def town_result(result_factory, comparison_factory, tmp_path_factory):
    """A plan with one edit of each form of diagram, and every optional section. All names are Italian."""
    tags = {
        1 + index: {"name": name} for index, name in enumerate(["Via Roma", "Viale Università", "Via Pisa", "Via Po"])
    }
    tags |= {101 + index: {"name": f"Corso {name}"} for index, name in enumerate(["Dante", "Verdi", "Volta", "Cavour"])}
    tags[1] |= {"oneway": "yes"}
    tags[2] |= {"lanes": 4}
    tags[4] |= {"lanes": 1}
    network = build_town(tmp_path_factory.mktemp("town"), *build_grid(tags=tags))
    result = result_factory(replace(network, name="Città", credit="© Comune"), TOWN_PLAN)
    given_edits = read_plan({"edits": [{"kind": "close_street", "street": "Corso Dante"}]}, result.network)
    given_check = RuleEngine(result.network).check(given_edits)
    zone_change = comparison_factory(-2, before=100.0).travel_time
    zones = tuple(ZoneChange(f"Rione{index}", "Via Po", (0, 0), 100, zone_change) for index in range(14))
    streets = tuple(AddedTraffic(f"Vicolo{index}", 80, 140) for index in range(13))
    rejected_edit = EDIT_KINDS["add_lane"](result.edits[0].edit.edges)
    values = {"kpi": "travel_time_h", "model": "microscopic", "seed_count": 3, "change_h": -12.4, "change_pct": -0.62}
    values |= {"standard_error_h": 2.2, "standard_error_pct": 0.11}
    lane_variants = tuple(
        LaneVariantEstimate(lane_change=change, segment_count=4, estimate_pct=estimate_pct)
        for change, estimate_pct in ((-1, None), (1, -0.31))
    )
    steps = {number: numbers for numbers in ((2,), (3, 5), (4,), (6,), (7,)) for number in numbers}
    return replace(
        result,
        edits=tuple(  # edit 1 was kept, and the second edit of the step of edit 8 was removed
            replace(edit, measurement=StepMeasurement(edit_numbers=steps[number], **values))
            if number in steps
            else replace(edit, is_kept=number == 1, lane_variants=lane_variants * (number == 1))
            for number, edit in enumerate(result.edits, 1)
        ),
        effects=Effects(
            4.2,
            12.5,
            1.7,
            tuple(replace(zone, xy=tuple(network.junction_xy[index])) for index, zone in enumerate(zones)),
            (400.0, 430.0),
            streets,
        ),
        rejected_edits=(
            RejectedEdit(
                describe_edit(network, rejected_edit, -0.75), RuleEngine(network).check((rejected_edit,)).violations
            ),
        ),
        given=GivenWorks(
            describe_edits(network, given_edits),
            comparison_factory(5),
            "microscopic",
            given_check,
            38.0,
            comparison_factory(-0.6),
            26.0,
        ),
        objective=ObjectiveChange({"travel_time_h": 0.6, "co2_kg": 0.4}, -2.0),
        appraisal=compute_appraisal(
            {result.period: result.micro.comparison},
            sum(result.rule_check.costs_eur),
            build_unit_values({}),
            {"passenger": 1.3},
            has_gain=True,
        ),
    )


@pytest.fixture(scope="session")
def town_run_factory(town_result, comparison_factory, tmp_path_factory):
    """Writes the validated run of `town_result` and a comparison, once for each language."""

    @cache
    def write_run(language):
        run_directory = tmp_path_factory.mktemp(language) / "mattina-con-cantieri"
        write_report(town_result, run_directory, language=language)
        write_result_files(town_result, run_directory)
        scenario = ScenarioResult(Message("morning"), Message("The morning traffic"), 1500, comparison_factory(-3))
        save_validation(Validation((scenario,), (), 1.0, run_directory))
        compare_runs(run_directory, out=run_directory, language=language)
        return run_directory

    return write_run

"""Junction edits on a user's SUMO model, checked in plain sumo."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from lxml import etree
from sample_models import generate_grid_xml, open_baseline, run_plain_sumo, write_model

from trafficopt import InputError, load_scenario
from trafficopt.core.progress import Progress
from trafficopt.edits import apply_plan, enumerate_candidates
from trafficopt.edits.plan_file import read_plan
from trafficopt.network.sumo.controllers import read_controllers
from trafficopt.scenario.network_loading import load_network
from trafficopt.search.gain_test import run_gain_test
from trafficopt.search.race import Race
from trafficopt.study.pipeline import build_problem, open_study
from trafficopt.sumo_tools.programs import run_program
from trafficopt.traffic.equilibrium import reassign_for_simulation
from trafficopt.traffic.micro.gain_sampling import create_gain_sampler
from trafficopt.traffic.sumo.build import create_meso_builder
from trafficopt.traffic.user_model.gain_sampler import combine_gains
from trafficopt.traffic.user_model.model import UserMicroModel

# B1 has two stages of 37 s, each with a pedestrian clearance of 5 s and a yellow of 3 s. East-west is the second.
ROUTES = (
    '<vType id="bus" vClass="bus"/><route id="left" edges="A1B1 B1B2"/>'
    '<flow id="east" end="400" number="90" departSpeed="max"><route edges="A1B1 B1C1"/></flow>'
    '<flow id="north" end="400" number="10"><route edges="B0B1 B1B2"/></flow>'
    '<flow id="remote" end="400" number="20"><route edges="A0B0 B0C0"/></flow>'
    '<flow id="turning" end="400" number="3"><route edges="A1B1 B1B2 B2C2"/></flow>'
    '<flow id="routed" end="400" number="3" from="A1B1" to="B1B2"/>'
    '<flow id="line" type="bus" route="left" end="400" number="2"/>'
    '<personFlow id="walker" end="100" number="3"><walk from="A0B0" to="B1B2"/></personFlow>'
)
RETIME = {"kind": "retime_signals", "node": "B1", "greens_s": [12, 62], "offset_s": 7}
ACTUATE = {"kind": "set_junction_control", "node": "B1", "control": "actuated"}
BAN = {"kind": "ban_turn", "from_edge": "A1B1", "to_edge": "B1B2"}


def format_program(program_id, **attributes):
    logic = etree.fromstring(generate_grid_xml(1)).find("tlLogic")
    logic.attrib.update({"programID": program_id} | attributes)
    return etree.tostring(logic, encoding="unicode")


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    with open_baseline(write_model(tmp_path_factory.mktemp("model"), ROUTES)) as baseline:
        yield baseline


def apply_entries(network, *entries):
    return apply_plan(network, read_plan({"edits": list(entries)}, network))


def assign_entries(baseline, *entries):
    state = apply_entries(baseline.model.network, *entries)
    return reassign_for_simulation(baseline.model, baseline.assignment, state, np.random.default_rng(0))


def record_switches(config, signal_id="B1"):
    """Run `config`, and return the time, program and phase of each switch of the signal."""
    directory, root = config.parent, etree.parse(config)
    (directory / "log.add.xml").write_text(
        f'<additional><timedEvent type="SaveTLSSwitchStates" source="{signal_id}" dest="switches.xml"/></additional>'
    )
    run_plain_sumo(config, directory, "-a", f"{root.xpath('string(//additional-files/@value)')},log.add.xml")
    switches = etree.parse(directory / "switches.xml").getroot()
    return [(float(switch.get("time")), switch.get("programID"), int(switch.get("phase"))) for switch in switches]


def list_durations(switches, phase):
    return {end[0] - start[0] for start, end in pairwise(switches[1:]) if start[2] == phase}


def export_entries(baseline, directory, *entries):
    directory.mkdir(exist_ok=True)
    UserMicroModel(baseline).export_pair(apply_entries(baseline.model.network, *entries), 1, directory)
    return directory / "micro-after.sumocfg"


@pytest.mark.parametrize(
    ("additional", "program_id"),
    [
        ("", "0"),
        (format_program("own") + '<tlLogic id="B1" programID="own" offset="30"/>', "own"),
        (
            format_program("peak")
            + format_program("night")
            + '<WAUT id="w" refTime="0" startProg="peak"><wautSwitch time="80000" to="night"/></WAUT>'
            '<wautJunction wautID="w" junctionID="B1"/>',
            "peak",
        ),
    ],
    ids=["network", "additional", "waut"],
)
@pytest.mark.slow
def test_retime_signals_changes_the_active_program_in_micro_and_meso(tmp_path, additional, program_id):
    with open_baseline(write_model(tmp_path / "user", ROUTES, additional)) as baseline:
        configs = [
            export_entries(baseline, tmp_path, RETIME),
            baseline.simulator.export_files(assign_entries(baseline, RETIME), 1, tmp_path, "after"),
        ]
    for switches in map(record_switches, configs):
        assert [list_durations(switches, phase) for phase in range(6)] == [{12}, {5}, {3}, {62}, {5}, {3}]
        assert (97.0, program_id, 0) in switches


def test_retime_candidate_gives_the_busy_stage_more_green(baseline):
    model, network = baseline.model, baseline.model.network
    flows = baseline.assignment.vehicle_count[: len(model.graph.tail)] / model.trips.duration_h
    edit, *_ = edits = enumerate_candidates(network, flows, "retime_signals")
    [signal] = edit.to_entry(network)["signals"]
    assert (signal["cycle_s"], signal["greens_s"]) == (90, [10, 64])
    assert read_plan(json.loads(json.dumps({"edits": [edits[-1].to_entry(network)]})), network) == (edits[-1],)
    for entry in (edit.to_entry(network), ACTUATE):
        assert assign_entries(baseline, entry).total_s < 0.9 * baseline.assignment.total_s


def test_retime_signals_scales_the_greens_to_a_cycle(baseline):
    state = apply_entries(
        baseline.model.network, {"kind": "retime_signals", "cycle_s": 70, "signals": [{"node": "B1"}]}
    )
    assert [timing.greens_s for timing in state.overrides["signal_timing"].values()] == [(27, 27)]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([RETIME | {"greens_s": [4, 70]}], "Phase 0 of signal B1 would last 4 s, but must be from 10"),
        ([RETIME | {"greens_s": [40]}], r"one per adjustable green of signal B1: phase 0 \(37 s\), phase 3"),
        ([RETIME | {"cycle_s": 80}], "74 s of adjustable greens and 16 s of intergreens"),
        ([RETIME | {"node": "B0"}], "no signal program for cars at junction B0"),
        ([{"kind": "retime_signals", "node": "B1"}], "changes nothing"),
        ([{"kind": "retime_signals", "signals": [{"node": "B1"}] * 2}], "signal B1 twice"),
        ([ACTUATE, RETIME], "B1 is actuated"),
        ([ACTUATE | {"control": "signal"}], "already"),
        ([ACTUATE | {"control": "roundabout"}], "needs new geometry"),
        ([ACTUATE | {"control": "priority", "main_approaches": [{"from_edge": "A1B1"}]}], "cannot be removed"),
        ([ACTUATE | {"node": "B0", "control": "signal"}], "no timing for a new fixed-time signal"),
    ],
)
def test_unsupported_signal_edit_is_rejected(baseline, entries, message):
    with pytest.raises(InputError, match=message):
        apply_entries(baseline.model.network, *entries)


@pytest.mark.parametrize(
    ("phases", "expected"),
    [
        ('duration="30" state="Gr" minDur="8" maxDur="40"|duration="20" state="rG"', [(0, 8, 40)]),
        (
            'duration="30" state="GGr"|duration="3" state="yGr"|duration="8" state="rGr"|duration="9" state="rGG"',
            [(0, 10, 120), (3, 9, 120)],
        ),
        ('duration="30" state="Gr"|duration="9" state="rr" next="0"|duration="20" state="rG"', [(0, 10, 120)]),
    ],
    ids=["stated limits", "overlapping intergreen", "unreachable phase"],
)
def test_read_controllers_finds_the_adjustable_greens(phases, expected):
    logic = etree.fromstring(f'<tlLogic id="s"><phase {phases.replace("|", "/><phase ")}/></tlLogic>')
    greens = read_controllers(etree.Element("net"), [], {"s": logic})["s"].greens
    assert [(phase.index, phase.min_s, phase.max_s) for phase in greens] == expected


def test_signal_edits_cover_every_junction_of_a_joined_signal(tmp_path):
    options = "--grid", "--grid.number=4", "--grid.length=60", "--tls.set=B1,C1", "--tls.join", "--tls.join-dist=70"
    run_program("netgenerate", *options, "-o", "m.net.xml", working_directory=tmp_path)
    network = load_network(tmp_path / "m.net.xml")
    for entry in (ACTUATE, {"kind": "retime_signals", "node": "C1", "offset_s": 5}):
        junctions = apply_entries(network, entry).changes.junctions
        assert {network.junctions[junction].id for junction in junctions} == {"B1", "C1"}


@pytest.mark.slow
def test_actuation_varies_only_the_greens_and_can_be_undone(baseline, tmp_path):
    switches = record_switches(config := export_entries(baseline, tmp_path, ACTUATE))
    assert [list_durations(switches, phase) for phase in (1, 2, 4, 5)] == [{5}, {3}, {5}, {3}]
    assert min(list_durations(switches, 0)) == 10
    assert len(list_durations(switches, 3)) > 3
    assert max(list_durations(switches, 3)) <= 60
    with open_baseline(config) as actuated:
        fixed_config = export_entries(actuated, tmp_path / "fixed", ACTUATE | {"control": "signal"})
    assert list_durations(record_switches(fixed_config), 3) == {37}


def test_write_patches_exports_the_retimed_program(baseline, tmp_path):
    network = baseline.model.network
    create_meso_builder(baseline.model.junction_model).write_patches(apply_entries(network, RETIME, BAN), tmp_path)
    (tmp_path / "before.net.xml").write_bytes(network.sumo.xml)
    run_program("netconvert", "-c", "patch.netccfg", working_directory=tmp_path)
    assert etree.parse(tmp_path / "patched.net.xml").xpath("tlLogic/phase/@duration") == [
        "12",
        "5",
        "3",
        "62",
        "5",
        "3",
    ]


@pytest.mark.slow
def test_new_signal_and_new_priority_keep_the_crossings(baseline, tmp_path):
    main_approaches = [{"from_edge": "B1B2"}, {"from_edge": "A2B2"}]
    entries = (
        ACTUATE | {"node": "B0"},
        ACTUATE | {"node": "B2", "control": "priority", "main_approaches": main_approaches},
    )
    config = export_entries(baseline, tmp_path, *entries)
    before, after = (etree.parse(tmp_path / f"micro-{name}.net.xml") for name in ("before", "after"))
    for path in ("edge[@function='crossing']/@crossingEdges", "edge/lane[@allow='pedestrian']/@id"):
        assert sorted(after.xpath(path)) == sorted(before.xpath(path))
    side_state = "connection[@from='C2B2' and @to='B2A2']/@state"
    assert (before.xpath(side_state), after.xpath(side_state)) == (["M"], ["m"])
    assert after.xpath("tlLogic[@id='B0']/@type") == ["actuated"]
    assert len(record_switches(config, "B0")) > 10
    assert baseline.simulator.run_simulation(assign_entries(baseline, *entries), 1).kpis.unfinished == 0


def test_ban_turn_description_names_the_exempt_classes(baseline):
    network = baseline.model.network
    exempting_ban, plain_ban = read_plan({"edits": [BAN, BAN | {"from_edge": "C1B1", "to_edge": "B1B0"}]}, network)
    assert exempting_ban.describe(network).sentence.endswith("except for these vehicle classes: bus, emergency")
    assert "except" not in plain_ban.describe(network).sentence


@pytest.mark.slow
def test_ban_turn_reroutes_cars_and_exempts_the_bus_and_allow_turn_reverts_it(baseline, tmp_path):
    def list_turning_flows(config):
        run_plain_sumo(config, config.parent, "--vehroute-output=routes.xml")
        ids = etree.parse(config.parent / "routes.xml").xpath("vehicle[.//route[contains(@edges, 'A1B1 B1B2')]]/@id")
        return {vehicle_id.split(".")[0] for vehicle_id in ids}

    config = export_entries(baseline, tmp_path, BAN)
    assert list_turning_flows(config) == {"line"}
    assert baseline.simulator.run_simulation(assign_entries(baseline, BAN), 1).kpis.unfinished == 0
    with open_baseline(config) as banned:
        assert "routed" in list_turning_flows(export_entries(banned, tmp_path / "open", BAN | {"kind": "allow_turn"}))


@pytest.mark.slow
def test_allow_turn_restores_a_deleted_connection_with_a_yielding_green(baseline, tmp_path):
    turn = {"from_edge": "C1B1", "to_edge": "B1B0"}
    path = "connection[@from='C1B1' and @to='B1B0']/@linkIndex"
    with open_baseline(export_entries(baseline, tmp_path, BAN | turn)) as banned:
        export_entries(banned, tmp_path / "open", {"kind": "allow_turn"} | turn)
    assert not etree.parse(tmp_path / "micro-after.net.xml").xpath(path)
    after = etree.parse(tmp_path / "open" / "micro-after.net.xml")
    [link_index] = map(int, after.xpath(path))
    assert "".join(state[link_index] for state in after.xpath("tlLogic/phase/@state")) == "rrrggy"


def test_ban_turn_is_rejected_on_the_fixed_route_of_a_car(tmp_path):
    routes = ROUTES.replace('type="bus" route="left"', 'line="1" route="left"')
    with pytest.raises(InputError, match="fixed route of a vehicle of class passenger"):
        apply_entries(load_scenario(network=write_model(tmp_path, routes)).network, BAN)


@pytest.mark.slow
def test_reassigned_reference_of_a_signal_edit_is_the_untouched_model(baseline):
    samples = UserMicroModel(baseline).sample_network_state(apply_entries(baseline.model.network, RETIME), [1])
    assert samples.references["reassigned"] == samples.references["untouched"]
    assert samples.after[0].travel_time_h < 0.8 * samples.references["untouched"][0].travel_time_h


@pytest.mark.slow
def test_user_model_sampler_accepts_a_gain_and_skips_a_step_below_the_noise(baseline):
    sampler, before, seeds = create_gain_sampler(baseline), baseline.assignment, [1, 2, 3]
    after = assign_entries(baseline, RETIME)
    assert run_gain_test(sampler.sample_gains(before, after, seeds), 1.0).passed
    harmful = replace(after, network_state=apply_entries(baseline.model.network, RETIME | {"greens_s": [50, 24]}))
    assert run_gain_test(sampler.sample_gains(before, harmful, seeds), 1e6).gain_s.mean < 0
    samples = sampler.sample_gains(before, assign_entries(baseline, RETIME | {"greens_s": [37, 37]}), seeds)
    assert not list(samples)


@pytest.mark.slow
@pytest.mark.parametrize(("limit_s", "expected_rules"), [(5, ["bus_delay"]), (600, [])])
def test_race_drops_a_gain_that_slows_a_bus_line_of_the_model(tmp_path, limit_s, expected_rules):
    north_line = '<flow id="north_line" type="bus" end="400" number="8"><route edges="B0B1 B1B2"/></flow>'
    (rules := tmp_path / "rules.toml").write_text(f"[limits]\nbus_delay_s = {limit_s}")
    scenario = load_scenario(network=write_model(tmp_path / "model", ROUTES + north_line), rules=rules)
    with open_study(scenario, build_problem(scenario), seed=0, workers=2, progress=Progress()) as study:
        race = Race(study.problem, create_gain_sampler(study.baseline), study.worker_pool, [1, 2])
        step = tuple(read_plan({"edits": [RETIME]}, scenario.network))
        passed_steps, _ = race.select_steps((), study.baseline.assignment, {step: 3600.0})
    assert race.results[step].gain_s.mean > 0
    assert [violation.rule for violation in race.results[step].violations] == expected_rules
    assert passed_steps == ([] if expected_rules else [step])


def test_combine_gains_discounts_remote_noise_but_not_a_remote_loss():
    assert combine_gains(20, 100, 5, 100)[0] == pytest.approx(21, abs=0.1)
    assert combine_gains(20, -300, 5, 100)[0] == -280

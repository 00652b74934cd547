import numpy as np
import pytest
from rules.grid_network import build_grid_network, build_plan, find_edges
from samples import load_sketch_network

from trafficopt.core.errors import InputError
from trafficopt.network.model import Provenance
from trafficopt.rules import RuleEngine, Settings, apply_corrections, read_settings

NETWORK = build_grid_network(lanes_basis=Provenance.ASSUMED)
ONE_WAY = build_plan(NETWORK, ("make_one_way", (2, 2), (3, 2)))
COST_SETTINGS = '[budget]\nunit_costs = "costs.csv"'
COST_HEADER = "Kind;Per edit (EUR);Per km (EUR);Per signal (EUR)\n"
CUSTOM_RULE = """
rule(market,policy).
citation(market,"Council decision 12/2024",planner).
message(market,"{street} hosts the market, and keeps {stalls} stalls.").
default(stalls,40).
violation(market,C) :- name(C,"Row 2"), closes(C,_).
"""


@pytest.fixture
def settings_loader(tmp_path):
    def load_settings(text, name="rules.toml", **other_files):
        files = {name: text} | {key.replace("_", "."): content for key, content in other_files.items()}
        for file_name, content in files.items():
            (tmp_path / file_name).write_text(content, encoding="utf-8")
        return read_settings(tmp_path / name)

    return load_settings


def list_violated_rules(settings, plan=ONE_WAY, network=NETWORK):
    return [
        violation.rule
        for violation in RuleEngine(apply_corrections(network, settings), settings).check(plan).violations
    ]


@pytest.mark.parametrize(
    "text",
    [
        'protect = ["row 2"]',
        '\ufeffprotect = " ROW  2 "\r\n',
        '[[protect]]\nname = "Row 2"',
        "[[protect]]\npolygon = [[190, 190], [310, 190], [310, 210], [190, 210]]",
        f'[protect]\nedge = "{NETWORK.edge_ids[ONE_WAY[0].edges[0] ^ 1]}"',
        f"[[protect]]\nway = {ONE_WAY[0].segments[0] + 1}",
    ],
)
def test_mask_excludes_protected_street(settings_loader, text):
    rule_engine = RuleEngine(NETWORK, settings_loader(text))
    editable_segments = {
        segment
        for index in np.flatnonzero(rule_engine.compute_mask(()))
        for segment in rule_engine.candidates[index].segments
    }
    assert ONE_WAY[0].segments[0] not in editable_segments
    assert find_edges(NETWORK, (2, 2), (2, 3))[0] >> 1 in editable_segments


def test_polygon_is_in_longitude_and_latitude(settings_loader):
    network = load_sketch_network()
    vertices = [[11.0, 43.6], [11.5, 43.6], [11.5, 43.9], [11.0, 43.9]]
    assert not RuleEngine(network, settings_loader(f"[[protect]]\npolygon = {vertices}")).compute_mask(()).any()
    with pytest.raises(InputError, match=r"protect 1: .*\[longitude, latitude\]"):
        apply_corrections(network, settings_loader(f"[[protect]]\npolygon = {[vertex[::-1] for vertex in vertices]}"))


def test_corrections_replace_street_attributes(settings_loader):
    settings = settings_loader('[[correct]]\nstreet = "Row 2"\nlanes = 2\nwidth_m = 13\nclass = "secondary"')
    network = apply_corrections(NETWORK, settings)
    street = network.get_street(ONE_WAY[0].edges[0])
    assert (street.lanes, street.lanes_basis, street.width_m, street.road_class) == (
        (2, 2),
        Provenance.PROVIDED,
        13,
        "secondary",
    )
    assert network.base_state.lanes.sum() == NETWORK.base_state.lanes.sum() + 10


def test_lane_provenance_requires_both_headings(settings_loader):
    west = '[[correct]]\nstreet = "Row 2"\nlanes = 3\nheading = "west"\n'
    for text, provenance in (
        (west, Provenance.ASSUMED),
        (west + west.replace("3", "1").replace("west", "east"), Provenance.PROVIDED),
    ):
        street = apply_corrections(NETWORK, settings_loader(text)).get_street(ONE_WAY[0].edges[0])
        assert (street.lanes, street.lanes_basis) == ((1, 3), provenance)


def test_settings_set_limits_budgets_and_disabled_rules(settings_loader):
    assert list_violated_rules(settings_loader("# nothing yet")) == []
    assert list_violated_rules(settings_loader("[limits]\ndetour_m = 200")) == ["detour"]
    assert list_violated_rules(settings_loader('off = ["detour"]\n[limits]\ndetour_m = 200')) == []
    assert list_violated_rules(settings_loader("known_facts_only = true")) == ["known_facts"]
    settings = settings_loader('advice = "never"\n[budget]\nedits = 0\neur = 1_000')
    assert list_violated_rules(settings) == ["edit_budget", "money_budget"]
    assert (settings.advice, settings.max_edits, Settings().advice) == ("never", 0, "sometimes")


@pytest.mark.parametrize(
    ("rows", "expected_eur"),
    [("Make one way;11,0;1000;7\nreverse;1;2;3\n", 111), ("reverse;1;2;3\n", 4000)],
    ids=["listed", "omitted"],
)
def test_unit_cost_table_overrides_only_listed_kinds(settings_loader, rows, expected_eur):
    settings = settings_loader(COST_SETTINGS, costs_csv=COST_HEADER + rows)
    assert RuleEngine(NETWORK, settings).check(ONE_WAY).costs_eur == (expected_eur,)


@pytest.mark.parametrize(
    ("rows", "error"),
    [
        ("revrese;10,5;1000;7\n", "line 2: .*Did you mean 'reverse'"),
        ("reverse;;1000;7\n", "line 2: a cost is empty"),
        ("add_lane;10,5;1000;7\n" * 2, "line 3: .*twice"),
    ],
)
def test_unit_cost_table_error_names_the_line(settings_loader, rows, error):
    with pytest.raises(InputError, match=error):
        settings_loader(COST_SETTINGS, costs_csv=COST_HEADER + rows)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('protekt = ["Row 2"]', "protekt: .*Did you mean 'protect'"),
        ('protect = ["Colum 2"]', "protect 1: Grid has no street 'Colum 2'. Did you mean 'Column 2'"),
        ('[[correct]]\nstreet = "Row 2"\nwidht_m = 7', "correct 1 widht_m: .*Did you mean 'width_m'"),
        ('[[correct]]\nstreet = "Row 2"\nclass = "secundary"', "Did you mean 'secondary'"),
        ('[[correct]]\nstreet = "Row 2"\nwidth_m = 700', "width_m: invalid value 700"),
        ('[[correct]]\nstreet = "Row 2"\nlanes = 2\nheading = "north"', "no selected street is open towards the north"),
        ('[[correct]]\nstreet = "Row 2"', "corrects nothing"),
        ("[[correct]]\nlanes = 2", "names no street"),
        ("[limits]\ndetuor_m = 500", "limits: .*Did you mean 'detour_m'"),
        ("detour_m = 500", r"detour_m: .*\[limits\]"),
        ('[limits]\ndetour_m = 500\noff = ["tram"]', "Move it to the top"),
        ('[budget]\nedits = 3\noff = ["tram"]', "Move it to the top"),
        ('[[protect]]\nstreet = "Row 2"\nlanes = 2', r"belongs under \[correct\]"),
        ("off = [3]", "off 1: invalid value 3"),
        ("edits = 3", r"belongs under \[budget\]"),
        ("[budget]\neur = 50.000", "specify an integer"),
        ('off = ["detuor"]', "Did you mean 'detour'"),
        ('off = ["reachable"]', "cannot be disabled"),
        ('packs = ["itali"]', "Did you mean 'italy'"),
        ('advice = "somtimes"', "Did you mean 'sometimes'"),
        ("protect = [Row 2]", "not a readable TOML file .*line 1"),
    ],
)
def test_settings_error_names_key_and_remedy(settings_loader, text, error):
    with pytest.raises(InputError, match=r"rules\.toml.*" + error):
        apply_corrections(NETWORK, settings_loader(text))


def test_rule_file_adds_rule_with_configurable_limit(settings_loader):
    assert list_violated_rules(settings_loader(CUSTOM_RULE, "market.lp")) == ["market"]
    rule_engine = RuleEngine(
        NETWORK, settings_loader('rule_files = ["market.lp"]\n[limits]\nstalls = 25', market_lp=CUSTOM_RULE)
    )
    (violation,) = rule_engine.check(ONE_WAY).violations
    assert violation.message == "Row 2 hosts the market, and keeps 25 stalls."
    assert violation.citation == "Council decision 12/2024"
    assert not rule_engine.compute_mask(())[rule_engine.candidates.index(ONE_WAY[0])]


def test_street_name_is_not_parsed_as_program_text(settings_loader):
    name = 'Via "A"). violation(tram,0). % {lanes} \\'
    settings = settings_loader(CUSTOM_RULE.replace('name(C,"Row 2")', "name(C,_)"), "market.lp")
    (violation,) = RuleEngine(build_grid_network(name=name), settings).check(ONE_WAY).violations
    assert violation.message.startswith(f"{name} hosts")


def test_rule_file_rejects_script_and_include(settings_loader, tmp_path):
    marker_path = tmp_path / "marker"
    with pytest.raises(InputError, match=r"custom\.lp, line 2: #script is not allowed"):
        settings_loader(f'a.\n#script (python)\nopen(r"{marker_path}", "w")\n#end.', "custom.lp")
    assert not marker_path.exists()
    with pytest.raises(InputError, match="line 1: #include"):
        settings_loader(f'#include "{tmp_path / "market.lp"}".', "custom.lp", market_lp=CUSTOM_RULE)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (CUSTOM_RULE.replace("closes(C,_)", "closes(C,_"), "line 6: clingo rejects the rule .*syntax error"),
        (CUSTOM_RULE.replace("closes", "close"), "line 6: the predicate `close` is undefined.*Did you mean 'closes'"),
        (CUSTOM_RULE.replace("violation(market,C)", "violation(market,D)"), "line 6: .*unsafe"),
        (CUSTOM_RULE.replace("policy", "polcy"), "Did you mean 'policy'"),
        (CUSTOM_RULE.replace("citation", "source"), "Add citation"),
        (CUSTOM_RULE.replace("violation(market", "violation(markt"), "Did you mean 'market'"),
        (CUSTOM_RULE + "cap(market,detour,5).", "Did you mean 'detour_m'"),
        (":- closes(C,_).", "no answer set"),
        ("{ a }.", "several answer sets"),
    ],
)
def test_rule_file_error_names_the_file(settings_loader, text, error):
    with pytest.raises(InputError, match=r"custom\.lp.*" + error):
        list_violated_rules(settings_loader(text, "custom.lp"))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("[occupancy]\npasenger = 2", "Did you mean 'passenger'"),
        ("[occupancy]\nbus = -1", "bus"),
        ("[unit_values]\ndays_per_year = 400", "days_per_year"),
        ("[unit_values]\nfuel_eur_per_l = nan", "fuel_eur_per_l"),
    ],
)
def test_invalid_occupancy_or_unit_value_is_rejected(settings_loader, text, error):
    with pytest.raises(InputError, match=error):
        settings_loader(text)

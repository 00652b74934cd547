import gzip
import json
import subprocess
import sys

import pytest
from samples import build_grid, write_grid_model, write_one_way_town, write_osm

from trafficopt.cli.main import main


@pytest.fixture
def run_cli(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    write_osm(tmp_path / "town.osm", *build_grid(tags={2: {"oneway": "yes", "name": "[bold]Via"}}))

    def run_command(command_line):
        monkeypatch.setattr(sys, "argv", ["trafficopt", *command_line.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command


@pytest.mark.slow
def test_optimize_prints_kpis_and_writes_new_directory(run_cli, tmp_path):
    write_one_way_town(tmp_path)
    search_options = "--method greedy --max-edits 2 --sumo-runs 6 --no-micro"
    status, stdout, stderr = run_cli(f"optimize --network town.osm --trips 300 --period morning {search_options}")
    assert status == 0
    assert all(
        text in stdout for text in ("95% interval", "induced demand", "OpenStreetMap", "synthetic", "not checked")
    )
    assert "Confirming" in stderr
    assert len(list(tmp_path.glob("runs/town-*/report.html"))) == 1


def test_inspect_json_prints_one_object(run_cli):
    status, stdout, _ = run_cli("inspect --network town.osm --trips 250 --json")
    summary = json.loads(stdout)
    assert (status, summary["network"]["signals"], summary["network"]["lanes_assumed_pct"]) == (0, 2, 100)
    assert (summary["demand"]["trips"], summary["demand"]["end_s"]) == (pytest.approx(250), 8.5 * 3600)


def test_inspect_labels_sketch_as_schematic_in_text_and_map(run_cli, tmp_path):
    status, stdout, _ = run_cli("inspect --city florence-sketch --trips 50 --map map.html")
    assert status == 0
    assert "schematic" in stdout
    assert "schematic" in (tmp_path / "map.html").read_text()


def test_inspect_reads_a_matrix_alone(run_cli, tmp_path):
    (tmp_path / "od.csv").write_text("origin,destination,trips\nA,B,10.5\nB,A,2\n")
    demand = json.loads(run_cli("inspect --od od.csv --json")[1])["demand"]
    assert (demand["trips"], demand["zones"]) == (12.5, 2)


def test_infeasible_plan_exits_with_3(run_cli, tmp_path):
    (tmp_path / "plan.json").write_text('{"format": 1, "edits": [{"kind": "make_two_way", "way": 2}]}')
    status, stdout, _ = run_cli("check plan.json --network town.osm --trips 50 --json")
    assert status == 3
    assert "new_lane" in [violation["rule"] for violation in json.loads(stdout)["violations"]]
    assert json.loads(stdout)["not_checked"]
    status, _, stderr = run_cli("evaluate plan.json --network town.osm --trips 50")
    assert status == 3
    assert "[bold]Via" in stderr


def test_check_reports_closed_street_and_preserves_edit_indices(run_cli, tmp_path):
    write_osm(tmp_path / "ztl.osm", *build_grid(tags={2: {"access": "no"}}))
    edits = [{"kind": "make_one_way", "way": 2}, {"kind": "add_lane", "way": 3}]
    (tmp_path / "plan.json").write_text(json.dumps({"edits": edits}))
    status, stdout, _ = run_cli("check plan.json --network ztl.osm --trips 50 --json")
    assert status == 3
    assert {("ztl", 0), ("new_lane", 1)} <= {
        (violation["rule"], violation["edit"]) for violation in json.loads(stdout)["violations"]
    }


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("optimize", "--city"),
        ("optimize --network town.osm --method psychic", "--method"),
        ("optimize --network town.osm --trips 50 --max-edits 1001", "--max-edits"),
        ("optimize --network town.osm --trips 0", "--trips"),
        ("optimize --network town.osm --od od.csv", "--zones"),
        ("optimize --network town.osm --period noon", "morning"),
        ("optimize --network missing.osm", "missing.osm"),
        ("optimize --network town.pdf", "GraphML"),
        ("evaluate missing.json --network town.osm --trips 50", "missing.json"),
    ],
)
def test_invalid_usage_exits_with_2_and_states_reason(run_cli, command_line, expected_message):
    status, stdout, stderr = run_cli(command_line)
    assert (status, stdout) == (2, "")
    assert expected_message in stderr


@pytest.mark.parametrize("name", ["grid.sumocfg", "grid.net.xml", "grid.rou.xml", "grid.add.xml"])
@pytest.mark.parametrize("corruption", ["empty", "truncated", "wrong format"])
def test_inspect_names_corrupt_sumo_file(run_cli, tmp_path, name, corruption):
    write_grid_model(tmp_path)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(
        {"empty": b"", "truncated": content[: len(content) // 2], "wrong format": b"<osm/>"}[corruption]
    )
    status, _, stderr = run_cli("inspect --network grid.sumocfg --json")
    assert status == 2
    assert name in stderr


def test_inspect_reads_gzipped_network(run_cli, tmp_path):
    write_grid_model(tmp_path)
    (tmp_path / "packed.net.xml.gz").write_bytes(gzip.compress((tmp_path / "grid.net.xml").read_bytes()))
    assert json.loads(run_cli("inspect --network packed.net.xml.gz --trips 50 --json")[1])["network"]["edges"] == 48


@pytest.mark.slow
def test_optimization_module_does_not_import_torch():
    code = "import sys, trafficopt.cli.main, trafficopt.study.optimization; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_help_imports_no_numerical_library():
    code = "import sys, trafficopt.cli.main; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "content", ["origin,destination,trips\n", "<!doctype html><title>town · trafficopt</title>", ""]
)
def test_inspect_map_does_not_overwrite_another_file(run_cli, tmp_path, content):
    (tmp_path / "user.html").write_text(content)
    status, _, stderr = run_cli("inspect --network town.osm --trips 50 --map user.html")
    assert (status, "user.html exists" in stderr, (tmp_path / "user.html").read_text()) == (2, True, content)


def test_inspect_map_replaces_its_own_map(run_cli, tmp_path):
    for trip_count in (50, 77):
        assert run_cli(f"inspect --network town.osm --trips {trip_count} --map map.html")[0] == 0
    assert "<td>77</td>" in (tmp_path / "map.html").read_text()


@pytest.mark.parametrize(
    ("name", "text"), [("user.toml", 'off = ["school_traffic"]'), ("user.lp", "off(school_traffic).")]
)
def test_check_lists_disabled_rules(run_cli, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    (tmp_path / "plan.json").write_text('{"edits": []}')
    command_line = "check plan.json --network town.osm --trips 50 --period morning"
    assert json.loads(run_cli(f"{command_line} --json")[1])["disabled"] == []
    assert json.loads(run_cli(f"{command_line} --json --rules {name}")[1])["disabled"] == ["school_traffic"]
    assert "switched off by the rules file: school_traffic." in run_cli(f"{command_line} --rules {name}")[1]


def test_out_of_memory_prints_a_message(run_cli, monkeypatch):
    monkeypatch.setattr("trafficopt.load_scenario", lambda **source: bytearray(2**62), raising=False)
    status, _, stderr = run_cli("inspect --network town.osm")
    assert (status, stderr.startswith("Error: Out of memory.")) == (1, True)


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("optimize --seed 7", "differs in: seed"),
        ("optimize --micro", "differs in: micro"),
        ("evaluate p.json", "of optimize"),
    ],
)
def test_resume_does_not_ignore_specified_options(run_cli, tmp_path, command_line, expected_message):
    options = {"max_edits": 10, "method": "greedy", "reward": "mixed", "seed": 0}
    scenario = {"network": str(tmp_path / "town.osm"), "trips": 50, "period": "morning"}
    setup = {"format": 1, "scenario": scenario, "options": options, "digests": {"periods": ["morning peak"]}}
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "run.json").write_text(json.dumps(setup))
    status, _, stderr = run_cli(f"{command_line} --resume --out run")
    assert (status, expected_message in stderr) == (2, True), stderr

"""Prints the table of command speeds, optionally beside those of another checkout.

    python benchmarks/speed.py [--network FILE] [--baseline CHECKOUT] [--city NAME] [--run RUN_DIR] [JOB...]

Each measurement is one new process. CPU time includes its child processes, and is the figure to compare on a loaded
machine. By default all jobs run, and those named optimize-* and validate take hours.
To add rows, write a generator of (label, measurement) and register it with `@register_job`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import osmium

ROOT_DIRECTORY = Path(__file__).resolve().parents[1]
RULE_ERROR_STATUS = 3
JOBS = {}

# The time of `load_scenario` alone, without the start of Python and the imports.
LOAD_SCRIPT = """
import gc, json, sys, time
from trafficopt import load_scenario
cpu_s, wall_s = time.process_time(), time.monotonic()
scenario = load_scenario(network=sys.argv[1])
gc.collect(1)
print(json.dumps({"cpu_s": time.process_time() - cpu_s, "wall_s": time.monotonic() - wall_s}))
"""
# A plan that passes the local rules, so that `check` also reassigns the trips of both peaks.
PLAN_SCRIPT = """
import json, sys
from trafficopt.edits import enumerate_candidates
from trafficopt.rules import RuleEngine
from trafficopt.scenario.network_loading import load_network
engine = RuleEngine(network := load_network(sys.argv[1]))
edit = next(edit for edit in enumerate_candidates(network, None, "make_one_way") if not engine.check([edit]).violations)
print(json.dumps({"format": 1, "edits": [edit.to_entry(network)]}))
"""
ESTIMATE_SCRIPT = """
import json, statistics, sys, time
from trafficopt import load_scenario
from trafficopt.edits import enumerate_candidates
from trafficopt.study.whatif import WhatIf
what_if, times = WhatIf(scenario := load_scenario(city=sys.argv[1])), []
edits = enumerate_candidates(scenario.network, None, "make_one_way")
for edit in edits[:: len(edits) // 6][:6]:
    plan, cpu_s, wall_s = {"edits": [edit.to_entry(scenario.network)]}, time.process_time(), time.monotonic()
    what_if.estimate(plan)
    times.append((time.process_time() - cpu_s, time.monotonic() - wall_s))
print(json.dumps(dict(zip(("cpu_s", "wall_s"), map(statistics.median, zip(*times[1:]))))))
"""


@dataclass(frozen=True)
class Measurement:
    cpu_s: float
    wall_s: float
    peak_mb: float
    output: str
    gain: str = ""  # of an optimization, if it is confirmed


@dataclass(frozen=True)
class Checkout:
    """Runs the code in `root_directory`, with caches and outputs in `working_directory`."""

    root_directory: Path
    working_directory: Path

    def run_program(self, *command, cache_name="default"):
        """Measure `command`. The cache `cache_name` is empty at its first use."""
        python_path = os.pathsep.join(filter(None, [str(self.root_directory), os.environ.get("PYTHONPATH")]))
        variables = {"PYTHONPATH": python_path, "TRAFFICOPT_CACHE": str(self.working_directory / cache_name)}
        stdout_path, stderr_path = self.working_directory / "stdout.txt", self.working_directory / "stderr.txt"
        start_time = time.monotonic()
        with stdout_path.open("w") as stdout, stderr_path.open("w") as stderr:
            process = subprocess.Popen(
                command, cwd=self.working_directory, env=os.environ | variables, stdout=stdout, stderr=stderr
            )
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, RULE_ERROR_STATUS):
            raise RuntimeError(f"{command} exited with {process.returncode}:\n{stderr_path.read_text()[-2000:]}")
        peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        cpu_s = usage.ru_utime + usage.ru_stime
        return Measurement(cpu_s, time.monotonic() - start_time, peak_mb, stdout_path.read_text())

    def run_command(self, *arguments, cache_name="default"):
        return self.run_program(sys.executable, "-m", "trafficopt", *arguments, cache_name=cache_name)

    def run_script(self, script, *arguments, cache_name="default"):
        return self.run_program(sys.executable, "-c", script, *arguments, cache_name=cache_name)

    def has_option(self, name):
        return name in self.run_command("optimize", "--help").output

    def run_optimization(self, name, *arguments):
        """Measure `optimize` with microscopic confirmation, from an empty cache into the run directory `name`."""
        measurement = self.run_command("optimize", *arguments, "--micro", "--out", name, cache_name=f"{name}-cache")
        result = json.loads((self.working_directory / name / "result.json").read_text(encoding="utf-8"))
        micro = result.get("micro", {})
        gain = f"{-micro['kpis']['travel_time_h']['change_pct']:.2f}%" if micro.get("confirmed") else "None"
        return replace(measurement, gain=gain)


def register_job(name):
    """Register a generator that takes a `Checkout` and the options, and yields a (label, measurement) per row."""
    return lambda measure: JOBS.setdefault(name, measure)


@register_job("load")
def measure_loading(checkout, options):
    for label in ("empty cache", "repeated"):
        measurement = checkout.run_script(LOAD_SCRIPT, options.network)
        times = json.loads(measurement.output)
        yield f"`load_scenario`, {options.network.name}, {label}", Measurement(**vars(measurement) | times)


@register_job("netconvert")
def measure_netconvert(checkout, options):
    """netconvert reads only XML, so the conversion to it is not timed. It keeps the roads for cars, as we do."""
    if checkout.root_directory != ROOT_DIRECTORY:
        return
    with osmium.SimpleWriter(xml_path := checkout.working_directory / "streets.osm") as writer:
        for element in osmium.FileProcessor(options.network):
            writer.add(element)
    arguments = ["--geometry.remove", "--junctions.join", "--tls.guess-signals", "--keep-edges.by-vclass=passenger"]
    netconvert = Path(sys.executable).with_name("netconvert")
    yield f"netconvert, {options.network.name}", checkout.run_program(netconvert, "--osm-files", xml_path, *arguments)


@register_job("check")
def measure_check(checkout, options):
    plan_path = checkout.working_directory / "plan.json"
    plan_path.write_text(find_plan(options.current_checkout, options.network))
    for label in ("empty cache", "repeated"):
        measurement = checkout.run_command("check", plan_path, "--network", options.network, cache_name="check")
        yield f"`check`, {options.network.name}, {label}", measurement


@register_job("grid")
def measure_grid_inspection(checkout, options):
    for size in options.grid_sizes:
        path = write_grid(checkout.working_directory / f"grid-{size}.osm", size)
        measurement = checkout.run_command("inspect", "--network", path, "--json", cache_name="grid")
        yield f"`inspect`, a grid of {4 * size * (size - 1):,} edges", measurement


@register_job("what-if")
def measure_estimate(checkout, options):
    if checkout.root_directory == ROOT_DIRECTORY:
        measurement = checkout.run_script(ESTIMATE_SCRIPT, options.city)
        times = json.loads(measurement.output)
        yield f"A what-if estimate, {options.city}, median of 5", Measurement(**vars(measurement) | times)


@register_job("optimize-sketch")
def measure_sketch_optimization(checkout, options):
    yield "`optimize`, the built-in city", checkout.run_optimization("sketch", "--city", "florence-sketch")


@register_job("optimize-street")
def measure_street_optimization(checkout, options):
    kinds = ["--edit-kinds=street"] * checkout.has_option("--edit-kinds")  # the first release has only these kinds
    measurement = checkout.run_optimization("street", "--city", options.city, *kinds)
    yield f"`optimize`, {options.city}, street kinds", measurement


@register_job("optimize-city")
def measure_city_optimization(checkout, options):
    yield f"`optimize`, {options.city}, all kinds", checkout.run_optimization("city", "--city", options.city)


@register_job("validate")
def measure_validation(checkout, options):
    """Validates a copy of --run, or else the checkout's own run of the city."""
    run_directory = options.run or checkout.working_directory / "city"
    if not (options.run or run_directory.exists()):
        checkout.run_optimization("city", "--city", options.city)
    copy = shutil.copytree(run_directory, checkout.working_directory / "validated")
    label = f"`validate`, {options.run.name if options.run else options.city}"
    yield label, checkout.run_command("validate", copy, cache_name="validate")


@register_job("optimize-large")
def measure_large_optimization(checkout, options):
    measurement = checkout.run_optimization("large", "--network", options.network, f"--trips={options.trips}")
    yield f"`optimize`, {options.network.name}, {options.trips:,} trips", measurement


@cache
def find_plan(checkout, network_path):
    return checkout.run_script(PLAN_SCRIPT, network_path).output


def write_grid(path, size):
    """Write a square grid of `size` by `size` junctions, with two-way streets and blocks of about 110 m."""
    rows = [list(range(1 + row * size, 1 + (row + 1) * size)) for row in range(size)]
    with osmium.SimpleWriter(path, overwrite=True) as writer:
        for index in range(size * size):
            location = 11 + 0.0014 * (index % size), 44 + 0.001 * (index // size)
            writer.add_node(osmium.osm.mutable.Node(id=index + 1, location=location))
        for way_id, nodes in enumerate([*rows, *zip(*rows, strict=True)], 1):
            tags = {"highway": "residential", "name": f"Street {way_id}"}
            writer.add_way(osmium.osm.mutable.Way(id=way_id, nodes=list(nodes), tags=tags))
    return path


def compile_kernels(checkout, options):
    """Run the measured commands on a small grid, so that no measurement includes compilation."""
    path, plan_path = write_grid(checkout.working_directory / "small.osm", 6), checkout.working_directory / "small.json"
    plan_path.write_text(find_plan(options.current_checkout, path))
    checkout.run_command("check", plan_path, "--network", path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("jobs", nargs="*", choices=JOBS, help="by default all")
    data_directory = Path(os.environ.get("TRAFFICOPT_DATA", ROOT_DIRECTORY.parent / "shared" / "data"))
    parser.add_argument("--network", type=Path, default=data_directory / "osm" / "milan.osm.pbf", help="an OSM file")
    parser.add_argument("--baseline", type=Path, help="another checkout, which runs in the same Python environment")
    parser.add_argument("--grid-sizes", type=int, nargs="+", default=[32, 55, 101], help="junctions per side")
    parser.add_argument("--city", default="florence", help="of the jobs what-if, validate, optimize-street and -city")
    parser.add_argument("--trips", type=int, default=150_000, help="on --network, in the job optimize-large")
    parser.add_argument("--run", type=Path, help="a finished run for the job validate, which is not modified")
    options = parser.parse_args()
    if data_directory.is_dir():
        os.environ["TRAFFICOPT_DATA"] = str(data_directory.absolute())
    options.network = options.network.absolute()
    with ExitStack() as stack:
        checkouts = [
            Checkout(directory.resolve(), Path(stack.enter_context(TemporaryDirectory())))
            for directory in filter(None, [ROOT_DIRECTORY, options.baseline])
        ]
        options.current_checkout = checkouts[0]
        for checkout in checkouts:
            compile_kernels(checkout, options)
        headings = ["Job", "CPU s", "Wall s", "Peak MB", "Confirmed gain"]
        headings += ["Baseline CPU s", "Ratio", "Baseline gain"] if options.baseline else []
        print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|", flush=True)
        for name in options.jobs or JOBS:
            measurements, *baselines = (dict(JOBS[name](checkout, options)) for checkout in checkouts)
            for label, current in measurements.items():
                cells = [
                    label,
                    f"{current.cpu_s:.2f}",
                    f"{current.wall_s:.2f}",
                    f"{current.peak_mb:,.0f}",
                    current.gain,
                ]
                for previous in (baseline.get(label) for baseline in baselines):
                    cells += (
                        [f"{previous.cpu_s:.2f}", f"{current.cpu_s / previous.cpu_s:.2f}", previous.gain]
                        if previous
                        else [""] * 3
                    )
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""Checks the simulated bus lines against a timetable, or against plain sumo.

python benchmarks/buses.py city NETWORK [FEED]   one mesoscopic run of the morning peak on the route model's equilibrium
python benchmarks/buses.py model SUMOCFG [SEEDS] each line of a SUMO model in trafficopt and in plain sumo
"""

import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from lxml import etree

from trafficopt import load_scenario
from trafficopt.core.progress import Progress
from trafficopt.network.buses.gtfs import read_timetable
from trafficopt.network.osm.files import read_osm
from trafficopt.study.pipeline import build_problem, open_study
from trafficopt.sumo_tools.programs import create_working_directory, run_program
from trafficopt.traffic.equilibrium_cache import load_static_equilibrium
from trafficopt.traffic.simulator import Simulator
from trafficopt.traffic.sumo.build import create_meso_builder
from trafficopt.traffic.user_model.model import UserMicroModel

MIN_INSIDE_SHARE = 0.9  # of a line's stops, in the convex hull of the network, for the line to lie within it


def measure_city(network_file: str, feed: str | None = None) -> None:
    scenario = load_scenario(network=network_file, gtfs=feed, period="morning")
    model, network = scenario.model, scenario.network
    simulator = Simulator(model, create_meso_builder(model.junction_model))
    kpis = simulator.run_simulation(load_static_equilibrium(model), seed=1).kpis
    patterns = (
        read_timetable(Path(feed), date.fromisoformat(network.date[:10])).patterns
        if feed
        else read_osm(Path(network_file)).bus_patterns
    )
    begin_s, end_s = model.buses.window_s
    hull = shapely.MultiPoint(network.junction_xy).convex_hull
    is_inside = pd.concat(
        pd.Series(
            shapely.contains_xy(hull, network.coordinate_system.to_metres(pattern.stops)), name=pattern.line
        ).set_axis([pattern.line] * len(pattern.stops))
        for pattern in patterns
        if not feed or ((pattern.departures_s >= begin_s) & (pattern.departures_s < end_s)).any()
    )
    shares = is_inside.groupby(level=0).mean()
    rows = pd.DataFrame({**vars(line), "simulated_s": time_s} for line, time_s in kpis.line_times_s.items())
    columns = ["coverage_pct", "simulated_s", *["timetable_s"] * bool(feed)]
    totals = rows[columns].mul(rows["journeys"], axis=0).assign(journeys=rows["journeys"]).groupby(rows["line"]).sum()
    lines = totals[columns].div(totals["journeys"], axis=0).assign(journeys=totals["journeys"])
    print(lines.round(0).to_string())
    inside = shares.index[shares >= MIN_INSIDE_SHARE]
    coverage_pct = lines["coverage_pct"].reindex(inside, fill_value=0)
    print(f"{len(model.trips):,} trips, {rows['journeys'].sum():,} bus journeys on {len(lines)} lines")
    print(f"{kpis.teleports} teleports, {kpis.unfinished} unfinished")
    print(f"Lines within the network: {len(inside)}. Running: {(coverage_pct > 0).sum()}.", end=" ")
    print(f"On over 80% of their route: {(coverage_pct > 80).sum()}. Median coverage: {coverage_pct.median():.0f}%.")
    print("Not running:", ", ".join(inside[coverage_pct == 0]) or "none")
    if feed:
        ratios = lines["simulated_s"] / lines["timetable_s"]
        print("Simulated over scheduled time, quartiles:", np.round(ratios.quantile([0.25, 0.5, 0.75]).tolist(), 2))


def measure_model(config: str, seed_count: str = "1") -> None:
    scenario, seeds = load_scenario(network=config), list(range(1, int(seed_count) + 1))
    with open_study(scenario, build_problem(scenario), seed=0, workers=1, progress=Progress()) as study:
        state = scenario.network.initial_state
        runs = UserMicroModel(study.baseline).sample_network_state(state, seeds, untouched_only=True).after
    lines_by_vehicle = {vehicle.id: vehicle.line for vehicle in scenario.model.trips.fixed_vehicles if vehicle.line}
    plain_s = []
    for seed in seeds:
        # A configuration writes its outputs beside itself, so a copy runs.
        files = {path.name: path.read_bytes() for path in Path(config).parent.iterdir() if path.is_file()}
        with create_working_directory(files) as directory:
            options = "-c", Path(config).name, f"--seed={seed}", "--tripinfo-output=trips.xml", "--no-warnings"
            run_program("sumo", *options, working_directory=directory)
            plain_s += [
                (*lines_by_vehicle[trip.get("id")], float(trip.get("duration")) + float(trip.get("departDelay")))
                for trip in etree.parse(directory / "trips.xml").iterfind("tripinfo")
                if trip.get("id") in lines_by_vehicle
            ]
    table = pd.DataFrame(plain_s, columns=["line", "direction", "plain_s"]).groupby(["line", "direction"]).mean()
    for line in runs[0].line_times_s:
        table.loc[(line.line, line.direction), "trafficopt_s"] = np.mean([run.line_times_s[line] for run in runs])
    table["difference_pct"] = 100 * (table["trafficopt_s"] / table["plain_s"] - 1)
    print(table.round(2).to_string())
    print(f"{len(table)} lines. Largest difference: {table['difference_pct'].abs().max(skipna=False):.2f}%")


if __name__ == "__main__":
    {"city": measure_city, "model": measure_model}[sys.argv[1]](*sys.argv[2:])

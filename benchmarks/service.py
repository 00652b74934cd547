"""Times the what-if page and its map, measures its estimates' error, and kills a server that has 20 jobs queued.

    PYTHONPATH=tests python benchmarks/service.py page CITY [DIRECTORY]     DIRECTORY stores the prepared city for reuse
    PYTHONPATH=tests python benchmarks/service.py kills [JOBS]
    PYTHONPATH=tests python benchmarks/service.py errors CITY [EDITS]       the estimates against mesoscopic SUMO
    PYTHONPATH=tests python benchmarks/service.py pan NETWORK               panning on a map with random flows

It needs the `dev` extra, and Chromium for `page` and `pan`.
"""

import random
import shutil
import sys
import time
from collections import Counter, defaultdict
from functools import partial
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from playwright.sync_api import sync_playwright
from samples import build_grid, write_osm
from serving import ServiceClient, filter_running, wait_until

import trafficopt
from trafficopt.core.progress import Progress
from trafficopt.edits import apply_plan
from trafficopt.report.flow_layers import build_flow_layers, build_tooltip_metrics
from trafficopt.report.map_data import build_map_context
from trafficopt.report.page import write_page
from trafficopt.results.records import MIN_EFFECT_PCT
from trafficopt.results.result import Flows
from trafficopt.scenario.network_loading import load_network
from trafficopt.study.confirmation.mesoscopic import confirm_meso
from trafficopt.study.pipeline import build_problem, open_study
from trafficopt.study.whatif import WhatIf

KILL_COUNT = 3
WAIT_FOR_PAINT_SCRIPT = "new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))"


def read_child_cpu_s():
    """Return the CPU time of the running descendants: the server, its workers and the browser."""
    return sum(sum(child.cpu_times()[:2]) for child in filter_running(psutil.Process().children(recursive=True)))


def time_call(durations_s, function, *arguments, read_clock=time.perf_counter):
    start_time = read_clock()
    result = function(*arguments)
    durations_s.append(read_clock() - start_time)
    return result


measure_cpu_time = partial(time_call, read_clock=read_child_cpu_s)


def print_percentiles(label, durations_s):
    median, p95, maximum = np.percentile(durations_s, [50, 95, 100])
    print(
        f"{label}: median {median:.3f} s, 95% {p95:.3f} s, longest {maximum:.3f} s, of {len(durations_s)}", flush=True
    )


def benchmark_page(temporary_directory, city, data_directory=None):
    rng, map_times, cpu_times = random.Random(0), [], defaultdict(list)
    with ServiceClient(data_directory or temporary_directory) as server, sync_playwright() as playwright:
        scenario = time_call(preparation_times := [], lambda: server.prepare_scenario(city=city))
        print(f"{scenario['facts']['name']}: ready after {preparation_times[0]:.0f} s")
        path = f"/scenarios/{scenario['id']}"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])

        def open_map(tab):
            tab.goto(server.url.rstrip("/") + path)
            # Reading a pixel waits until the map is painted.
            assert tab.evaluate(
                "document.querySelector('canvas.streets').getContext('2d').getImageData(9, 9, 1, 1).width"
            )

        for _ in range(5):
            with browser.new_page(viewport={"width": 1366, "height": 768}) as tab:
                time_call(map_times, open_map, tab)
        print_percentiles("Map, in a new tab", map_times)
        browser.close()

        def send_query(label, route, edits, **fields):
            body = {"plan": {"edits": edits}, **fields}
            return measure_cpu_time(cpu_times[label], server.call_api, "POST", f"{path}/{route}", body)

        def list_options(segment, edits, is_junction):
            street = send_query("Click on a street", f"streets/{segment}", edits, check_traffic=False)
            if sum(direction["vehicles_per_h"] for direction in street["directions"]) < 100:
                return []
            locations = street["stretches"]
            if is_junction:
                locations = send_query("Click on a junction", f"junctions/{street['junctions'][1]}", edits)["locations"]
            return [option for location in locations for option in location["options"] if not option["against"]]

        for _ in range(3):  # plans of eight edits on random streets with traffic, alternately at a junction
            edits = []
            for segment in rng.sample(range(scenario["facts"]["segments"]), 300):
                if not (options := list_options(segment, edits, len(edits) % 2)):
                    continue
                entry = rng.choice(options)["entry"]
                if not send_query("Check before Apply", "option", edits, entry=entry)["against"]:
                    edits = [*edits, entry]
                    send_query("Estimate", "estimate", edits)
                if len(edits) == 8:
                    break
        for label, durations_s in cpu_times.items():
            print_percentiles(f"{label}, CPU time", durations_s)


def add_note(plan, note):
    """Return an equivalent plan, whose job is not taken for a repeated request."""
    return {"edits": [entry | {"note": str(note)} for entry in plan["edits"]]}


def benchmark_errors(temporary_directory, city, edit_count=12):
    """Compare the estimates of random feasible edits with five paired SUMO runs each. Negligible ones are skipped."""
    scenario = trafficopt.load_scenario(city=city, period="morning")
    what_if, problem, errors_pct = WhatIf(scenario, workers=1), build_problem(scenario), []
    candidates = list(compress(problem.rule_engine.candidates, problem.rule_engine.compute_mask(())))
    random.Random(0).shuffle(candidates)
    with open_study(scenario, problem, seed=0, workers=1, progress=Progress()) as study:
        for edit in candidates:
            estimate_pct = what_if.estimate({"edits": [edit.to_entry(scenario.network)]}).travel_time_pct
            if abs(estimate_pct or 0) < MIN_EFFECT_PCT or problem.check_plan((edit,)).violations:
                continue
            state = apply_plan(scenario.network, [edit])
            change = confirm_meso(study.baseline, state, chain_count=1, all_emissions=False).comparison.travel_time
            errors_pct.append(abs(change.change_pct - estimate_pct))
            print(f"{edit.kind}: estimate {estimate_pct:+.2f}%, SUMO {change.change_pct:+.2f}%", flush=True)
            if len(errors_pct) == int(edit_count):
                break
    print(f"Error of {len(errors_pct)} edits: median {np.median(errors_pct):.2f}, maximum {max(errors_pct):.2f} points")


def benchmark_pan(temporary_directory, network_file):
    network, path = load_network(Path(network_file)), temporary_directory / "map.html"
    per_hour, delay_s = np.random.default_rng(0).exponential([[200], [10]], (2, len(network.edge_ids)))
    flows = Flows(network.base_state, (per_hour, per_hour), (delay_s, delay_s))
    layers, metrics = (build(network, flows, has_edits=False) for build in (build_flow_layers, build_tooltip_metrics))
    write_page("inspect.html", path, summary_rows=(), **build_map_context(network, layers, metrics))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        tab = browser.new_page(viewport={"width": 1366, "height": 768})
        time_call(load_times := [], tab.goto, path.as_uri())
        print(f"{len(network.edge_ids):,} edges, loaded in {load_times[0]:.1f} s")
        tab.evaluate("times = []; (function record(time) { times.push(time); requestAnimationFrame(record) })(0)")

        def release_mouse():
            tab.mouse.up()
            tab.evaluate(WAIT_FOR_PAINT_SCRIPT)

        for zoom_level in range(0, 6, 2):
            frame_times, release_cpu_times = [], []
            for sign in (1, -1) * 2:
                tab.wait_for_timeout(500)
                tab.mouse.move(500, 450)
                tab.mouse.down()
                tab.evaluate("times = []")
                tab.mouse.move(500 + 300 * sign, 450, steps=40)
                tab.wait_for_timeout(100)  # or Leaflet adds inertia
                frame_times += np.diff(tab.evaluate("times.splice(0, times.length - 1)") or [0]).tolist()
                measure_cpu_time(release_cpu_times, release_mouse)
            print_percentiles(f"Zoom +{zoom_level}, a frame during a drag", np.array(frame_times) / 1000)
            print_percentiles(f"Zoom +{zoom_level}, CPU time of the repaint after the drag", release_cpu_times)
            for _ in range(2):
                tab.get_by_role("button", name="Zoom in").click()
                tab.wait_for_timeout(1000)


def benchmark_kills(temporary_directory, job_count=20):
    town = write_osm(temporary_directory / "town.osm", *build_grid(tags={2: {"oneway": "yes", "lanes": 2}}))
    plan, response_times, orphan_count = {"edits": [{"kind": "make_two_way", "way": 2}]}, [], 0
    with ServiceClient(temporary_directory / "service", TRAFFICOPT_CACHE=str(temporary_directory / "cache")) as server:
        path = f"/scenarios/{server.prepare_scenario(network=town, trips=200, period='morning')['id']}"
        # Three seeds, so that each kill interrupts a job whose SUMO runs are not in the cache yet.
        queued_jobs = [
            server.call_api(
                "POST",
                f"{path}/evaluate",
                {"plan": add_note(plan, job_index), "seed": job_index % KILL_COUNT, "micro": False},
            )
            for job_index in range(int(job_count))
        ]

        def count_ended_jobs():
            time.sleep(0.2)
            return sum(
                job["state"] not in ("queued", "running")
                for job in time_call(response_times, server.call_api, "GET", "/jobs")
            )

        for kill_index in range(KILL_COUNT):
            wait_until(lambda kill_index=kill_index: count_ended_jobs() >= kill_index, 3600)
            children = [*wait_until(lambda: server.list_descendants("sumo")), *server.list_descendants()]
            server.process.kill()
            server.process.wait()
            server.start_server()
            server.call_api("GET", "/cities")
            orphan_count += len(filter_running(children))
        wait_until(lambda: count_ended_jobs() == len(queued_jobs), 3600)
        jobs = server.call_api("GET", "/jobs")
    assert [job["id"] for job in jobs] == [job["id"] for job in queued_jobs]
    print(f"After {KILL_COUNT} kills: {dict(Counter(job['state'] for job in jobs))}, {orphan_count} orphans")
    print(f"Starts: {[job['starts'] for job in jobs]}")
    print(f"Distinct results for {KILL_COUNT} seeds: {len({str(job['summary']) for job in jobs})}")
    print_percentiles("Listing the jobs while they run", response_times)


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        benchmarks = {
            "page": benchmark_page,
            "kills": benchmark_kills,
            "errors": benchmark_errors,
            "pan": benchmark_pan,
        }
        benchmarks[sys.argv[1]](Path(directory), *sys.argv[2:])

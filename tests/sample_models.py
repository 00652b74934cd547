"""A small SUMO model as a user would have it, and runs of it in plain sumo."""

from contextlib import contextmanager

from lxml import etree
from samples import generate_sidewalk_grid, write_config

from trafficopt import load_scenario
from trafficopt.core.progress import Progress
from trafficopt.study.pipeline import build_problem, open_study
from trafficopt.sumo_tools.programs import run_program


def generate_grid_xml(lane_count):
    """Return the network file of a 3x3 grid with sidewalks and one signal."""
    return generate_sidewalk_grid("--grid.number=3", "--grid.length=150", f"-L={lane_count}", "--tls.set=B1")


def write_model(directory, routes, additional="", lane_count=1, **options):
    """Write a model on the grid, and return the path of its configuration."""
    directory.mkdir(exist_ok=True)
    (directory / "m.net.xml").write_bytes(generate_grid_xml(lane_count))
    (directory / "m.rou.xml").write_text(f"<routes>{routes}</routes>")
    (directory / "m.add.xml").write_text(f"<additional>{additional}</additional>")
    inputs = {"net-file": "m.net.xml", "route-files": "m.rou.xml", "additional-files": "m.add.xml"}
    return write_config(directory / "m.sumocfg", inputs | options)


@contextmanager
def open_baseline(config, **options):
    scenario = load_scenario(network=config, **options)
    with open_study(scenario, build_problem(scenario), seed=0, workers=1, progress=Progress()) as study:
        yield study.baseline


def run_plain_sumo(config, working_directory, *options):
    """Return the tripinfo output, and the total of its vehicles' and persons' times in hours."""
    outputs = "--tripinfo-output=trips.xml", "--tripinfo-output.write-unfinished", "--tripinfo-output.write-undeparted"
    run_program("sumo", "-c", config, *outputs, *options, working_directory=working_directory)
    trips = etree.parse(working_directory / "trips.xml")
    return trips, trips.xpath("sum((*/@duration | tripinfo/@departDelay)[. > 0])") / 3600

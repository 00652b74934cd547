"""Compares the streets and the traffic of generated towns with those of real networks.

    python benchmarks/town_features.py [--towns 6] NETWORK...

NETWORK is a file or a city's name. The sample is the approaches with at least 100 vehicles per hour in the morning's
static equilibrium. `coverage` is the share of a network's approaches whose length, lanes, flow and saturation all lie
within the central 99% of the generated towns' values.
"""

import argparse
from pathlib import Path

import pandas as pd

from trafficopt import load_scenario
from trafficopt.traffic.equilibrium_cache import load_static_equilibrium
from trafficopt.traffic.routing.assignment_iteration import INVERSE_CAPACITY

MIN_FLOW = 100
QUANTITIES = ["length_m", "lanes", "flow", "saturation"]


def list_approaches(source):
    model = load_scenario(**{"network" if Path(source).is_file() else "city": source}, period="morning").model
    network, assignment, edges = model.network, load_static_equilibrium(model), slice(len(model.graph.head), None)
    approaches = pd.DataFrame(
        {
            "length_m": network.length_m,
            "lanes": network.base_state.lanes,
            "flow": assignment.flow[edges],
            "saturation": assignment.flow[edges] * assignment.delay_parameters[edges, INVERSE_CAPACITY],
            "signal": network.base_state.has_signal[network.target],
            "roundabout": network.base_state.ring_lanes[network.target] > 0,
            "divided": [network.get_street(edge).divided for edge in range(len(network.source))],
        }
    )
    return approaches[approaches["flow"] >= MIN_FLOW]


def summarize_approaches(approaches, generated):
    lower, upper = (generated[QUANTITIES].quantile(level) for level in (0.005, 0.995))
    quantiles = approaches[QUANTITIES].quantile([0.1, 0.5, 0.99]).round(2)
    return {
        **{name: " / ".join(f"{value:.4g}" for value in quantiles[name]) for name in QUANTITIES},
        **approaches[["signal", "roundabout", "divided"]].mean().round(2),
        "coverage": round((approaches[QUANTITIES].ge(lower) & approaches[QUANTITIES].le(upper)).all(axis=1).mean(), 2),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("networks", nargs="+")
    parser.add_argument("--towns", type=int, default=6, help="of each family")
    arguments = parser.parse_args()
    samples = {
        f"{family}-N": pd.concat([list_approaches(f"{family}-{seed}") for seed in range(arguments.towns)])
        for family in ("town", "dense-town")
    }
    generated = pd.concat(samples.values())
    samples |= {Path(source).name.split(".")[0]: list_approaches(source) for source in arguments.networks}
    print("10th / 50th / 99th percentile, and shares of the approaches")
    print(pd.DataFrame({name: summarize_approaches(rows, generated) for name, rows in samples.items()}).T.to_string())

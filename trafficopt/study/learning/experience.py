"""The training data of one network, and its file: flat arrays, which an .npz file holds without pickling."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from torch_geometric.data import Data

from trafficopt.core.errors import InputError
from trafficopt.search.agent.features import ACTION_NAMES_KEY, EDGE_NAMES_KEY, align_columns, list_feature_names
from trafficopt.search.agent.learner import Transition
from trafficopt.search.agent.observation import create_observation
from trafficopt.search.agent.step_graph import Record
from trafficopt.search.agent.weights import read_arrays, write_arrays


@dataclass(frozen=True, eq=False)
class Experience:
    """`transitions` have rewards from the route model, and `labels` are the results of `collect_labels`."""

    network_name: str
    transitions: Sequence[Transition]
    labels: Sequence[Record]


def write_experience(path: Path, experience: Experience) -> None:
    """Write `experience` atomically, with the names of its features."""
    transitions = experience.transitions
    graphs = [_serialize_graph(data) for step in transitions for data in (step.observation, *step.next_observations)]
    write_arrays(
        path,
        {
            "network_name": np.array(experience.network_name),
            "rewards": np.array([step.reward for step in transitions]),
            "next_counts": np.array([len(step.next_observations) for step in transitions]),
            **{key: np.array(names) for key, names in list_feature_names().items()},
            **pack_records("graphs", graphs),
            **pack_records("labels", experience.labels),
        },
    )


def read_experience(path: Path) -> Experience:
    """Invert `write_experience`, and align the features by name. Raises `InputError` for any other file."""
    arrays = read_arrays(path)
    try:
        for key, names_key in ("graphs/x", EDGE_NAMES_KEY), ("graphs/action_features", ACTION_NAMES_KEY):
            if key in arrays:
                arrays[key] = align_columns(arrays[key], arrays, names_key)
        graphs = (
            create_observation(graph["x"], graph["links"].T, graph["link_weights"], graph["action_features"][0])
            for graph in unpack_records("graphs", arrays)
        )
        transitions = [
            Transition(next(graphs), reward, tuple(islice(graphs, next_count)))
            for reward, next_count in zip(arrays["rewards"].tolist(), arrays["next_counts"].tolist(), strict=True)
        ]
        return Experience(str(arrays["network_name"]), transitions, unpack_records("labels", arrays))
    except LookupError, StopIteration, TypeError, ValueError:
        raise InputError(f"{path} is not a file of experience that train wrote.") from None


def pack_records(name: str, records: Sequence[Record]) -> dict[str, np.ndarray]:
    """Concatenate each field of `records` along axis 0, as `name/field`. `name.ends/field` has the boundaries."""
    arrays = {}
    for field in records[0] if records else ():
        arrays[f"{name}/{field}"] = np.concatenate([record[field] for record in records])
        arrays[f"{name}.ends/{field}"] = np.cumsum([len(record[field]) for record in records])
    return arrays


def unpack_records(name: str, arrays: Mapping[str, np.ndarray]) -> list[Record]:
    """Invert `pack_records`."""
    fields = [key.removeprefix(f"{name}/") for key in arrays if key.startswith(f"{name}/")]
    columns = [np.split(arrays[f"{name}/{field}"], arrays[f"{name}.ends/{field}"][:-1]) for field in fields]
    return [dict(zip(fields, values, strict=True)) for values in zip(*columns, strict=True)]


def _serialize_graph(data: Data) -> Record:
    return {
        "x": data.x.numpy(),
        "links": data.edge_index.numpy().T,
        "link_weights": data.edge_weight.numpy(),
        "action_features": data.action_features.numpy(),
    }

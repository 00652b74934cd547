"""Executes one SUMO run and reads its outputs."""

import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from lxml import etree

from trafficopt.core.errors import RunError
from trafficopt.files.array_cache import compute_digest
from trafficopt.network.arrays import Flags, Floats
from trafficopt.sumo_tools.connection import QUIET_OPTIONS
from trafficopt.sumo_tools.programs import SUMO_VERSION, create_working_directory, run_program
from trafficopt.traffic.sumo.traci_runner import run_with_traci


@dataclass(frozen=True, eq=False)
class SimulationJob:
    """The complete input of a run, so that it can be sent to another machine."""

    files: Mapping[str, bytes]  # run.sumocfg, and the files that it references
    vehicle_ids: Sequence[str]
    edge_ids: Sequence[str]
    emission_share: float  # the fraction of the vehicles that carry an emissions device
    is_micro: bool
    records_exit_times: bool = False
    # If set, the run stops at this time and reports every vehicle; `vehicle_ids` and `edge_ids` are unused.
    end_s: float | None = None
    expected_trip_count: int = 1  # with `end_s`; scales the progress

    @property
    def digest(self) -> str:
        """The cache key. It is equal for two jobs only if their outputs are."""
        settings = self.emission_share, self.is_micro, self.records_exit_times, self.end_s, list(self.files)
        return compute_digest(
            compute_runtime_digest(),
            repr(settings),
            "\n".join(self.vehicle_ids),
            "\n".join(self.edge_ids),
            *self.files.values(),
        )


@dataclass(frozen=True, eq=False)
class SimulationOutput:
    """The raw outputs of a run. Arrays are by trip, except `edge_s`. The field names are the keys of cache entries."""

    driving_s: Floats
    waiting_s: Floats  # the insertion delay
    distance_m: Floats
    arrived: Flags
    fuel_l: Floats  # NaN for a vehicle that carried no emissions device
    co2_kg: Floats
    nox_kg: Floats
    pm_kg: Floats
    edge_s: Floats  # mean time on each edge, including the insertion delay; NaN for an unused edge
    teleports: int
    exit_s: Floats = field(default_factory=lambda: np.zeros(0))  # per route edge, concatenated in trip order
    # The remaining fields are measured only for a job with `end_s`.
    vehicle_ids: np.ndarray = field(default_factory=lambda: np.zeros(0, str))
    type_ids: np.ndarray = field(default_factory=lambda: np.zeros(0, str))
    persons_s: float = 0.0  # total of all persons: walking, waiting for a ride, and riding
    persons_delay_s: float = 0.0
    walking_s: float = 0.0
    unfinished_persons: int = 0


def run_job(job: SimulationJob, report_progress: Callable[[float], None] = lambda fraction: None) -> SimulationOutput:
    """Run `job` in SUMO. Raises `RunError` if SUMO fails.

    `report_progress` is called frequently with the fraction completed since its last call, and aborts by raising.
    """
    arguments = (
        *("-c", "run.sumocfg", "--precision", "3"),
        *("--tripinfo-output", "trips.csv", "--tripinfo-output.write-unfinished", "--tripinfo-output.write-undeparted"),
        *(("--edgedata-output", "edges.csv") if job.end_s is None else ("--personinfo-output", "persons.xml")),
        *("--statistic-output", "totals.xml", "--emissions.volumetric-fuel"),
        *("--device.emissions.probability", str(job.emission_share), "--device.emissions.deterministic"),
        *("--vehroute-output", "routes.csv", "--vehroute-output.exit-times") * job.records_exit_times,
    )
    with create_working_directory(job.files) as directory:
        if job.end_s is not None:
            run_with_traci(arguments, directory, job.expected_trip_count, job.end_s, report_progress)
            return _read_all_trips(directory)
        is_gridlocked = job.is_micro and run_with_traci(
            arguments, directory, len(job.vehicle_ids), None, report_progress
        )
        if not job.is_micro:
            run_program(
                *("sumo", *arguments, *QUIET_OPTIONS),
                working_directory=directory,
                timeout_s=300 + len(job.vehicle_ids) / 50,
                check_cancelled=lambda: report_progress(0.0),
            )
            report_progress(1.0)
        output = _read_listed_trips(directory, pd.Index(job.vehicle_ids), pd.Index(job.edge_ids), is_gridlocked)
        if not job.records_exit_times:
            return output
        exit_times = _read_table(directory / "routes.csv", "vehicle_id", "route_exitTimes")["route_exitTimes"]
        return replace(output, exit_s=np.fromstring(" ".join(exit_times[list(job.vehicle_ids)]), np.float32, sep=" "))


def _read_listed_trips(
    directory: Path, vehicle_ids: pd.Index, edge_ids: pd.Index, is_gridlocked: bool
) -> SimulationOutput:
    """Return the measurements of `vehicle_ids` and `edge_ids`. Only a run stopped at gridlock may lack vehicles."""
    trips = _read_table(directory / "trips.csv", "tripinfo_id", "tripinfo_departLane", "tripinfo_vaporized")
    if (missing_count := len(vehicle_ids.difference(trips.index))) and not is_gridlocked:
        raise RunError(f"SUMO's output lacks {missing_count:,} of the {len(vehicle_ids):,} trips.")
    trips = trips.reindex(vehicle_ids)
    output = _measure_trips(directory, trips)
    edge_data = _read_table(directory / "edges.csv", "edge_id").reindex(edge_ids)
    first_edges = trips["tripinfo_departLane"].str.rsplit("_", n=1).str[0].to_numpy()
    insertion_delay_s = pd.Series(output.waiting_s).groupby(first_edges).sum().reindex(edge_ids, fill_value=0.0)
    vehicle_counts = edge_data["edge_entered"] + edge_data["edge_departed"]
    edge_s = (edge_data["edge_sampledSeconds"] + insertion_delay_s) / vehicle_counts.where(vehicle_counts > 0)
    return replace(output, edge_s=edge_s.to_numpy(float))


def _read_all_trips(directory: Path) -> SimulationOutput:
    """Return the measurements of every vehicle and person that sumo reported."""
    try:
        trips = _read_table(directory / "trips.csv", "tripinfo_id", "tripinfo_vType", "tripinfo_vaporized")
    except KeyError, pd.errors.EmptyDataError:
        raise RunError("SUMO reported no trips.") from None
    persons_path = directory / "persons.xml"  # absent if the model has no person
    persons = etree.parse(persons_path) if persons_path.exists() else etree.Element("tripinfos")

    def sum_values(path: str) -> float:
        return float(persons.xpath(f"sum(({path})[. > 0])"))  # a stage that has not started has -1

    walking_s = sum_values("//walk/@duration | //access/@duration")
    return replace(
        _measure_trips(directory, trips),
        vehicle_ids=trips.index.to_numpy(str),
        type_ids=trips["tripinfo_vType"].str.partition("@")[0].to_numpy(str),
        persons_s=walking_s + sum_values("//ride/@duration | //ride/@waitingTime"),
        persons_delay_s=sum_values("//walk/@timeLoss | //ride/@timeLoss | //ride/@waitingTime"),
        walking_s=walking_s,
        unfinished_persons=int(persons.xpath("count(//personinfo[@duration < 0 and @depart >= 0])")),
    )


def _measure_trips(directory: Path, trips: pd.DataFrame) -> SimulationOutput:
    unmeasured, removal_reason = pd.Series(np.nan, trips.index), trips["tripinfo_vaporized"]
    return SimulationOutput(
        driving_s=trips["tripinfo_duration"].fillna(0).to_numpy(float).clip(0),
        waiting_s=trips["tripinfo_departDelay"].fillna(0).to_numpy(float).clip(0),
        distance_m=trips["tripinfo_routeLength"].fillna(0).to_numpy(float).clip(0),
        # SUMO gives no arrival time to a vehicle that teleports over its last edge. That one counts as a teleport.
        arrived=(((trips["tripinfo_arrival"] >= 0) & removal_reason.isna()) | (removal_reason == "teleport")).to_numpy(
            bool
        ),
        fuel_l=trips.get("emissions_fuel_abs", unmeasured).to_numpy(float) / 1e3,  # millilitres, despite SUMO's help
        co2_kg=trips.get("emissions_CO2_abs", unmeasured).to_numpy(float) / 1e6,
        nox_kg=trips.get("emissions_NOx_abs", unmeasured).to_numpy(float) / 1e6,
        pm_kg=trips.get("emissions_PMx_abs", unmeasured).to_numpy(float) / 1e6,
        edge_s=np.zeros(0),
        teleports=int(etree.parse(directory / "totals.xml").xpath("number(//teleports/@total)")),
    )


@cache
def compute_runtime_digest() -> str:
    """Return a digest of everything besides the job that determines its outputs: SUMO, the platform and this code."""
    source_files = (Path(__file__).with_name(name).read_bytes() for name in ("run.py", "traci_runner.py"))
    return compute_digest(SUMO_VERSION, platform.system(), platform.machine(), *source_files)


@cache
def compute_idling_kg_per_s(emission_class: str) -> Floats:
    """Return the emission rates of CO2, NOx and PM of a stationary vehicle of `emission_class`."""
    with create_working_directory() as directory:
        zero_ranges = [f"--{axis}-{end}=0" for axis in "vas" for end in ("min", "max")]
        run_program("emissionsMap", "-e", emission_class, *zero_ranges, "-o", "map.csv", working_directory=directory)
        rates = pd.read_csv(directory / "map.csv", sep=";", header=None, index_col=3)
        return rates[4][["CO2", "NOx", "PMx"]].to_numpy(float) / 1e6


def _read_table(path: Path, index_column: str, *text_columns: str) -> pd.DataFrame:
    column_types = dict.fromkeys((index_column, *text_columns), str)
    return pd.read_csv(path, sep=";", dtype=column_types, keep_default_na=False, na_values=[""]).set_index(index_column)

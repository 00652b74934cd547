"""Writes the run directory of `optimize` and `evaluate`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from trafficopt.core.errors import InputError, Interrupted, RunError
from trafficopt.edits import Plan
from trafficopt.edits.plan_file import PLAN_FORMAT, read_plan
from trafficopt.network.model import Network
from trafficopt.report import write_report
from trafficopt.results.edit_description import describe_edits
from trafficopt.results.record_files import read_result, write_json
from trafficopt.results.run_directory import is_finished, stage_outputs
from trafficopt.results.serialization import write_result_files
from trafficopt.search.agent.weights import AGENT_FILE, write_arrays
from trafficopt.study.confirmation.plan_confirmation import PlanConfirmation
from trafficopt.study.pipeline import Study
from trafficopt.study.result import Result


def finish_run(
    study: Study,
    result: Result,
    confirmation: PlanConfirmation,
    run_directory: Path | None,
    weights: Mapping[str, np.ndarray],
    language: str = "en",
) -> Result:
    """Write `run_directory`, unless it is None. Then raise `RunError` if microscopic SUMO could not be run."""
    study.worker_pool.progress.start_stage("Writing the report", is_last=True)
    result = replace(result, folder=run_directory, wall_s=study.wall_s, micro_error=confirmation.micro_error)
    if run_directory and is_finished(run_directory):
        # A replay can diverge, under --minutes or in another release, and must not be reported as the stored run.
        if (stored_verdict := read_result(run_directory).verdict) != result.verdict:
            raise InputError(
                f"The run in {run_directory} had finished, and is unchanged: {stored_verdict} "
                "For a new run, specify another --out."
            )
    elif run_directory:
        with stage_outputs(run_directory) as staging_directory:
            _export_sumo_files(study, result, confirmation, staging_directory / "sumo")
            if weights:
                write_arrays(staging_directory / AGENT_FILE, weights)
            write_result_files(result, staging_directory)
            write_report(result, staging_directory, language=language)
    if error := confirmation.micro_error:
        remedy = f"\nThe rest of the run is saved in {run_directory}, and --resume repeats the check."
        raise RunError(error + remedy if run_directory else error)
    return result


def _export_sumo_files(study: Study, result: Result, confirmation: PlanConfirmation, sumo_directory: Path) -> None:
    sumo_directory.mkdir()
    for arm, replication in zip(("before", "after"), confirmation.confirmations[0].representative_pair, strict=True):
        study.simulator.export_files(replication.assignment, replication.seed, sumo_directory, arm)
    study.builder.write_patches(result.flows.network_state, sumo_directory)
    if confirmation.micro:
        confirmation.micro.export_pair(sumo_directory)


@contextmanager
def save_plan_on_interrupt(best_plans: list[Plan], network: Network, run_directory: Path | None) -> Iterator[None]:
    """On Ctrl-C, save the last of `best_plans` as unconfirmed and raise `Interrupted`.

    A longer plan that an earlier attempt saved is not overwritten.
    """
    try:
        yield
    except KeyboardInterrupt:
        edits = describe_edits(network, best_plans[-1])
        if run_directory and not (run_directory / "result.json").exists():
            entries = [edit.entry | {"note": "Not confirmed: the run was interrupted."} for edit in edits]
            if not (path := run_directory / "plan.json").exists() or len(edits) >= len(read_plan(path, network)):
                write_json(path, {"format": PLAN_FORMAT, "edits": entries})
        raise Interrupted(edits, run_directory) from None

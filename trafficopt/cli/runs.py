"""The commands that work on run directories: report, batch and view."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import trafficopt
from trafficopt.cli import console
from trafficopt.cli.options import Language, Ray, RunDirectory, generate_output_path
from trafficopt.core.errors import InputError, RunError

if TYPE_CHECKING:
    from trafficopt.results.run_set import RunSet
    from trafficopt.study.viewing import GuiLaunchConfig

app = typer.Typer()

_MAX_PRINTED_RUNS = 40


@app.command("report")
def report_runs(
    # With readable=True, Typer rejects the whole list if one directory is unreadable.
    run_dirs: Annotated[list[Path], typer.Argument(help="Directories of optimize or evaluate.", readable=False)],
    out: Annotated[Path | None, typer.Option(help="The output directory. By default a new one in runs/.")] = None,
    language: Language = "en",
) -> None:
    """Compare runs in one HTML page, CSV file and workbook."""
    _print_comparison(
        trafficopt.compare_runs(run_dirs, out=out or generate_output_path("comparison"), language=language)
    )


@app.command("batch")
def run_batch(
    file: Annotated[Path, typer.Argument(help="A TOML file that lists the runs.")],
    out: Annotated[Path | None, typer.Option(help="The batch directory. By default in runs/ beside the file.")] = None,
    ray: Ray = None,
    language: Language = "en",
) -> None:
    """Run many cities, scenarios or plans, and compare them. Repeat the command to resume."""
    with console.show_progress() as on_progress:
        result = trafficopt.run_batch(
            file, out=out, ray=ray, language=language, on_progress=on_progress, on_note=console.print_lines
        )
    if result.comparison:
        console.print_lines("")
        _print_comparison(result.comparison)
    if reasons := [f"{name}: {reason}" for name, reason in result.failures.items()]:
        raise RunError("\n  ".join(["These runs failed. The same command retries them.", *reasons]))


@app.command("view")
def view_run(
    run_dir: RunDirectory,
    before: Annotated[bool, typer.Option("--before", help="The baseline.")] = False,
    after: Annotated[bool, typer.Option("--after", help="The network with the plan. The default.")] = False,
    micro: Annotated[bool, typer.Option("--micro", help="The microscopic check, where the run has one.")] = False,
) -> None:
    """Open a run in sumo-gui, with its edits highlighted."""
    if before and after:
        raise InputError("Specify --before or --after, not both. To see both, run the command twice.")
    trafficopt.view(run_dir, side="before" if before else "after", micro=micro, on_open=_print_markers)


def _print_markers(launch: GuiLaunchConfig) -> None:
    lines = [
        f"{marker.number:3}. {marker.description}{'' if marker.lines else ' (outside the simulated subarea)'}"
        for marker in launch.markers
    ]
    console.print_lines(*lines or ["The run has no edits."], "Opening sumo-gui. Ctrl-A starts the simulation.")


def _print_comparison(run_set: RunSet) -> None:
    from trafficopt.results.run_set import NOT_CHECKED

    runs = run_set.runs[:_MAX_PRINTED_RUNS]
    width = max(len(name) for name in ("Run", *(run.name for run in runs)))
    header = f"{'Run':{width}}  {'Plan':15}  Travel time  {'95% interval':20}  {'Model':11}  Checks"
    console.print_lines(run_set.summary, *filter(None, [run_set.calibration_warning]), "", header)
    for run in runs:
        change = run.result.headline_kpis.travel_time_h
        checks = {"micro": run.micro_outcome, "other peak": run.other_peak_outcome, "scenarios": run.validation_outcome}
        outcomes = "; ".join(f"{name}: {outcome}" for name, outcome in checks.items() if outcome != NOT_CHECKED)
        metrics = (
            f"{change.change_pct:+10.2f}%  {console.format_interval(change.ci95_pct):20}  "
            f"{run.result.headline_model:11}  {outcomes or NOT_CHECKED}"
        )
        console.print_lines(f"{run.name:{width}}  {run.finding:15}  {metrics if run.result.edits else ''}".rstrip())
    if omitted_count := len(run_set.runs) - len(runs):
        console.print_lines(f"And {omitted_count:,} more.")
    console.print_lines(
        "",
        *(f"Problem with {run.name}: {run.error}" for run in run_set.runs_with_errors),
        *(f"Comparison: {path}" for path in run_set.files),
    )

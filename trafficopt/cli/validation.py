"""The command that evaluates a run's plan under other demand."""

from pathlib import Path
from typing import Annotated, Any

import typer

import trafficopt
from trafficopt.cli import console
from trafficopt.cli.options import Ray, RunDirectory, Workers, add_scenario_options

app = typer.Typer()


@app.command("validate")
@add_scenario_options
def validate_run(
    run_dir: RunDirectory,
    source: dict[str, Any],
    scenarios: Annotated[Path | None, typer.Option(help="Your own scenarios, in TOML.")] = None,
    agent: Annotated[bool, typer.Option("--agent", help="Show what the run's agent would choose in each.")] = False,
    workers: Workers = None,
    ray: Ray = None,
    language: Annotated[str | None, typer.Option(help="en or it. By default that of the run's report.")] = None,
) -> None:
    """Evaluate a run's plan under other demand. Specify its scenario only if the files have moved."""
    from trafficopt.results.run_directory import get_recorded_date

    with console.show_progress() as on_progress:
        arguments: dict[str, Any] = get_recorded_date(run_dir) | source
        validation = trafficopt.validate(
            run_dir,
            scenarios=scenarios,
            agent=agent,
            language=language,
            scenario=trafficopt.load_scenario(**arguments) if source else None,
            workers=workers,
            ray=ray,
            on_progress=on_progress,
        )
    if width := max((len(result.name) for result in validation.scenarios), default=0):
        console.print_lines("", f"{'':{width}}  {'':8} Mesoscopic travel time (95% interval)")
    for result in validation.scenarios:
        change = console.format_change(result.comparison.travel_time) if result.comparison else ""
        console.print_lines(f"{result.name:{width}}  {result.outcome:8} {change:30} {result.description}".rstrip())
        details = [
            result.note,
            *(f"The agent would: {edit.sentence}" for edit in result.agent_edits or ()),
            "The agent would change nothing." if result.agent_edits == () else "",
        ]
        console.print_lines(*(f"{'':{width}}    {line}" for line in details if line))
    path = validation.run_directory / "validation.json"
    console.print_lines("", validation.verdict, *validation.notes, "", f"Metrics: {path}")

"""The commands that load a scenario: optimize, evaluate, check and inspect."""

import json
from dataclasses import asdict
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

import typer

import trafficopt
from trafficopt.cli import console
from trafficopt.cli.options import (
    AsJson,
    Language,
    Out,
    Ray,
    Seed,
    Workers,
    add_scenario_options,
    add_search_options,
    generate_output_path,
)
from trafficopt.core.errors import InputError, RuleError
from trafficopt.core.messages import check_language

app = typer.Typer()

Micro = Annotated[
    bool | None,
    typer.Option(
        "--micro/--no-micro",
        help="Confirm the plan in microscopic SUMO. On by default; with --no-micro a plan is only screened.",
    ),
]
Resume = Annotated[bool, typer.Option("--resume", help="Resume the interrupted run in --out.")]
Objective = Annotated[
    str | None,
    typer.Option(
        help="KPI=WEIGHT,... of travel_time_h, delay_h, person_time_h, fuel_l, co2_kg, nox_kg and pm_kg. By default "
        "travel_time_h=0.6,fuel_l=0.2,co2_kg=0.2."
    ),
]
PlanFile = Annotated[Path, typer.Argument(help="A plan.json.")]


@app.command("optimize")
@add_scenario_options
@add_search_options
def optimize_plan(
    source: dict[str, Any],
    search: dict[str, Any],
    keep: Annotated[Path | None, typer.Option(help="A plan whose edits are fixed. The search adds to it.")] = None,
    given: Annotated[
        Path | None, typer.Option(help="A plan whose edits are a fact, such as road works. The search mitigates them.")
    ] = None,
    objective: Objective = None,
    agent: Annotated[
        Path | None, typer.Option(help="An agent.npz with initial weights, instead of the default.")
    ] = None,
    micro: Micro = None,
    seed: Seed = 0,
    workers: Workers = None,
    ray: Ray = None,
    resume: Resume = False,
    language: Language = "en",
    out: Out = None,
) -> None:
    """Search for a plan, and confirm its gain on independent seeds."""
    options = search | {
        "keep": keep,
        "given": given,
        "objective": objective,
        "agent": agent,
        "micro": micro,
        "seed": seed,
    }
    _run_study(source, options, resume, out, workers=workers, ray=ray, language=language)


@app.command("evaluate")
@add_scenario_options
def evaluate_plan(
    plan: PlanFile,
    source: dict[str, Any],
    objective: Objective = None,
    micro: Micro = None,
    seed: Seed = 0,
    workers: Workers = None,
    ray: Ray = None,
    resume: Resume = False,
    language: Language = "en",
    out: Out = None,
) -> None:
    """Evaluate your plan in SUMO, as optimize confirms its own."""
    _run_study(
        source,
        {"plan": plan, "objective": objective, "micro": micro, "seed": seed},
        resume,
        out,
        workers=workers,
        ray=ray,
        language=language,
    )


def _run_study(
    source: dict[str, Any], options: dict[str, Any], resume: bool, out: Path | None, **execution: Any
) -> None:
    """Run `optimize` or `evaluate`, and print the result. The `execution` keywords do not affect the result.

    With `resume`, run.json supplies `micro` and `date` unless they are specified. With an empty `source` it also
    supplies the scenario and every option that is not specified; one that is specified must match.
    """
    from trafficopt.report.withdrawal import read_finished_run
    from trafficopt.results.run_directory import find_last_unfinished_run, get_recorded_date, is_finished, read_setup

    check_language(execution["language"])  # before a scenario is loaded, which can take minutes
    default_micro = True
    if resume:
        out = out or find_last_unfinished_run(Path("runs"))
        setup, specified = read_setup(out), _select_specified(options)
        if is_finished(out):
            stored_result = read_finished_run(out)
            # A replay would reproduce neither a withdrawal nor the status of an earlier release's run.
            can_skip_replay = not source or stored_result.withdrawn or stored_result.is_legacy_screened
            if can_skip_replay and (_matches_setup(source | specified, setup) if setup else not source):
                console.print_lines(f"This run had finished. {stored_result.verdict}", f"Report: {out / 'report.html'}")
                return
        if setup:
            default_micro = setup["options"]["micro"]
            if source:
                source = get_recorded_date(out) | source
            elif specified.keys() - setup["options"].keys() and ("plan" in options) != ("plan" in setup["options"]):
                command = "evaluate" if "plan" in setup["options"] else "optimize"
                raise InputError(f"The run in {out} is one of {command}. Resume it with that command.")
            else:
                source, options = setup["scenario"], setup["options"] | specified
    if options["micro"] is None:
        options = options | {"micro": default_micro}
    with console.report_interruption(), console.show_progress() as on_progress:
        scenario = trafficopt.load_scenario(**source)
        run_study: Any = trafficopt.evaluate if "plan" in options else trafficopt.optimize
        out = out or generate_output_path(scenario.network.name)
        result = run_study(scenario=scenario, **options, **execution, out=out, resume=resume, on_progress=on_progress)
    console.print_result(result)


def _select_specified(options: dict[str, Any]) -> dict[str, Any]:
    """Return the `options` whose values differ from the command line's defaults."""
    parameters = signature(optimize_plan).parameters
    return {key: value for key, value in options.items() if key not in parameters or value != parameters[key].default}


def _matches_setup(arguments: dict[str, Any], setup: dict[str, Any]) -> bool:
    """Return whether run.json's `setup` has these `arguments`. Of a plan file, only its presence is compared."""
    recorded = setup["scenario"] | setup["options"]
    return all(
        recorded.get(key) is not None
        if key in ("plan", "keep", "given")
        else recorded.get(key) == (str(value.absolute()) if isinstance(value, Path) else value)
        for key, value in arguments.items()
    )


@app.command("check")
@add_scenario_options
def check_plan(plan: PlanFile, source: dict[str, Any], as_json: AsJson = False) -> None:
    """List every rule that a plan violates. Exits with 3 if there is one."""
    rule_check = trafficopt.check(plan, trafficopt.load_scenario(**source))
    if as_json:
        print(json.dumps(asdict(rule_check)))
    else:
        console.print_check(rule_check)
    if rule_check.violations:
        raise typer.Exit(RuleError.exit_status)


@app.command("inspect")
@add_scenario_options
def inspect_input(
    source: dict[str, Any],
    map_file: Annotated[
        Path | None, typer.Option("--map", help="The map's file. By default a new one in runs/.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Summarise a scenario, or a matrix alone."""
    from trafficopt.report.network_map import check_map_path
    from trafficopt.study.inspection import format_summary_rows, format_worst_junctions

    if map_file:
        check_map_path(map_file)  # before a scenario is loaded, which can take minutes
    if "od" in source and source.keys().isdisjoint({"city", "network"}):
        summary = trafficopt.inspect(source["od"], zones=source.get("zones"), od_filter=source.get("od_filter", ()))
    else:
        scenario = trafficopt.load_scenario(**source)
        if map_file is None and not as_json:
            map_file = generate_output_path(scenario.network.name, "-map.html")
        summary = trafficopt.inspect(scenario, map_file=map_file)
    if as_json:
        print(json.dumps(summary))
    else:
        console.print_lines(
            *(f"{label:15}{value}" for label, value in format_summary_rows(summary)),
            "",
            *format_worst_junctions(summary),
            *summary["notes"],
            *filter(None, [summary.get("network", {}).get("credit"), f"Map: {map_file}" if "map" in summary else ""]),
        )

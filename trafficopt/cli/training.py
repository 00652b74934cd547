"""The command that trains the agent."""

from pathlib import Path
from typing import Annotated, Any

import typer

import trafficopt
from trafficopt.cli import console
from trafficopt.cli.options import Out, Ray, Seed, Workers, generate_output_path
from trafficopt.core.errors import InputError

app = typer.Typer()


@app.command("train")
def train_agent(
    towns: Annotated[int, typer.Option(help="The number of generated towns to train on.")] = 100,
    network: Annotated[list[Path] | None, typer.Option(help="A network file to train on. Repeatable.")] = None,
    city: Annotated[list[str] | None, typer.Option(help="A city to train on. Repeatable.")] = None,
    agent: Annotated[Path | None, typer.Option(help="An agent.npz with initial weights. By default random.")] = None,
    labels: Annotated[int, typer.Option(help="The actions per network to simulate in microscopic SUMO.")] = 24,
    experience: Annotated[Path | None, typer.Option(help="An earlier training to refit, without simulating.")] = None,
    seed: Seed = 0,
    workers: Workers = None,
    ray: Ray = None,
    resume: Annotated[bool, typer.Option("--resume", help="Resume the training in --out.")] = False,
    out: Out = None,
) -> None:
    """Train an agent for optimize --agent, on generated towns and your networks."""
    if resume and not out:
        raise InputError(
            "--resume needs the training directory. Specify it with --out, and the same options as before."
        )
    out = out or Path("runs", "agents", generate_output_path("agent").name)
    with console.show_progress() as on_progress:
        scenarios = [trafficopt.load_scenario(network=path) for path in network or ()]
        scenarios += [trafficopt.load_scenario(city=name) for name in city or ()]
        options: dict[str, Any] = {"workers": workers, "ray": ray, "resume": resume, "on_progress": on_progress}
        options |= {"labels": labels, "experience": experience}
        try:
            training = trafficopt.train(out, towns=towns, scenarios=scenarios, agent=agent, seed=seed, **options)
        except KeyboardInterrupt:
            console.print_lines(f"Interrupted. To resume, repeat the command with --resume --out {out}")
            raise
    recent_metrics = [metrics for metrics in training.metrics if metrics.moves][-10:]
    if screening_error := sum(metrics.screening_error for metrics in recent_metrics):
        error_ratio = sum(metrics.agent_error for metrics in recent_metrics) / screening_error
        console.print_lines(
            f"On the last {len(recent_metrics)} town(s), before training on them, the agent's error was "
            f"{error_ratio:.0%} of the screening error."
        )
    console.print_lines(f"Learning curves: {out / 'curves.html'}", f"To use it: optimize --agent {training.agent_file}")

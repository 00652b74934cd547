"""Records the task graph of a command, and replays it to give the serial share and the time on more cores.

    python benchmarks/task_graph.py record GRAPH COMMAND...    for example: graph.jsonl optimize --city florence
    python benchmarks/task_graph.py replay GRAPH [--cores 16 64]

A task is what one thread computes between two of these events: its start, submitting to a thread pool, reading a
future, a new stage, and its end. Its cost is the CPU time of that thread and of the SUMO processes that it waits for,
so the load of the machine hardly matters. Record with an empty cache and without --ray.

The replay is a simulation: it has no transfer time, no contention for memory or locks, and no GIL.
"""

import argparse
import heapq
import itertools
import json
import resource
import runpy
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch


@dataclass(frozen=True)
class Task:
    """A line of the graph file. Its predecessors are on earlier lines."""

    index: int
    predecessors: list[int]
    python_s: float
    sumo_s: float
    stage: str
    location: str  # the function of trafficopt in which it ended

    @property
    def cpu_s(self):
        return self.python_s + self.sumo_s


class ThreadState(threading.local):
    """The task that a thread is running."""

    predecessors, start_s, sumo_s = (), 0.0, 0.0


class Recorder:
    """Writes each task to `file` when it ends."""

    def __init__(self, file):
        self._file, self._lock, self._indices, self._thread = file, threading.Lock(), itertools.count(), ThreadState()
        self._stage, self._children_s = "Loading", 0.0

    def end_task(self, location=None):
        """End the calling thread's task and start its successor. Return the index of the ended task."""
        thread, now_s = self._thread, time.thread_time()
        costs_s = round(now_s - thread.start_s, 6), round(thread.sumo_s, 6)
        with self._lock:
            task = Task(next(self._indices), thread.predecessors, *costs_s, self._stage, location or find_location())
            print(json.dumps(vars(task)), file=self._file, flush=True)
        thread.predecessors, thread.start_s, thread.sumo_s = [task.index], now_s, 0.0
        return task.index

    @contextmanager
    def install_hooks(self):
        """Record all thread pools, subprocesses and stages within the block."""
        from trafficopt.core.progress import Progress

        submit, get_result, exit_process = ThreadPoolExecutor.submit, Future.result, subprocess.Popen.__exit__
        start_stage, thread = Progress.start_stage, self._thread

        def submit_task(executor, function, /, *arguments, **options):
            location, last_indices = find_location(), []
            parent_index = self.end_task(location)

            def run_task():
                thread.predecessors, thread.start_s = [parent_index], time.thread_time()
                try:
                    return function(*arguments, **options)
                finally:
                    last_indices.append(self.end_task(f"submitted by {location}"))

            future = submit(executor, run_task)
            future.last_indices = last_indices
            return future

        def join_task(future, timeout=None):
            try:
                return get_result(future, timeout)
            finally:
                if last_indices := getattr(future, "last_indices", None):
                    thread.predecessors = [self.end_task(), *last_indices]

        def charge_process(process, *exception):
            exit_process(process, *exception)
            with self._lock:
                children_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
                thread.sumo_s, self._children_s = thread.sumo_s + children_s - self._children_s, children_s

        def record_stage(progress, name, *arguments, **options):
            self.end_task()
            self._stage = name
            start_stage(progress, name, *arguments, **options)

        with (
            patch.object(ThreadPoolExecutor, "submit", submit_task),
            patch.object(Future, "result", join_task),
            patch.object(subprocess.Popen, "__exit__", charge_process),
            patch.object(Progress, "start_stage", record_stage),
        ):
            try:
                yield
            finally:
                self.end_task("exit")


def find_location():
    """Return the innermost function of trafficopt on the caller's stack, outside the worker pool."""
    frame = sys._getframe()
    while frame := frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("trafficopt.") and not module.endswith("worker_pool"):
            return f"{module.removeprefix('trafficopt.')}.{frame.f_code.co_name}"
    return ""


def record_command(graph_path, arguments):
    """Run `trafficopt` with `arguments` in this process, and write its tasks to `graph_path`."""
    with graph_path.open("w") as file, Recorder(file).install_hooks(), patch("sys.argv", ["trafficopt", *arguments]):
        runpy.run_module("trafficopt", run_name="__main__")


def read_tasks(graph_path):
    return [Task(**json.loads(line)) for line in graph_path.read_text().splitlines()]


def schedule_tasks(tasks, core_count):
    """Yield (duration in seconds, running tasks) for each interval of a first-in, first-out schedule."""
    successors, waiting_counts = defaultdict(list), {task.index: len(task.predecessors) for task in tasks}
    for task in tasks:
        for index in task.predecessors:
            successors[index].append(task)
    ready, running, now_s = [(0.0, task.index, task) for task in tasks if not task.predecessors], [], 0.0
    while ready or running:
        while ready and len(running) < core_count:
            *_, task = heapq.heappop(ready)
            heapq.heappush(running, (now_s + task.cpu_s, task.index, task))
        yield running[0][0] - now_s, [task for *_, task in running]
        now_s, index, _ = heapq.heappop(running)
        for task in successors[index]:
            waiting_counts[task.index] -= 1
            if not waiting_counts[task.index]:
                heapq.heappush(ready, (now_s, task.index, task))


def simulate_duration_s(tasks, core_count):
    return sum(duration_s for duration_s, _ in schedule_tasks(tasks, core_count))


def sum_serial_times(tasks):
    """Return, by location, the seconds in which only one task can run, however many cores there are."""
    serial_s = Counter()
    for duration_s, running in schedule_tasks(tasks, len(tasks)):
        if len(running) == 1:
            serial_s[f"{running[0].stage}: {running[0].location}"] += duration_s
    return serial_s


def print_replay(tasks, core_counts):
    total_s, serial_s = sum(task.cpu_s for task in tasks), sum_serial_times(tasks)
    sumo_share = sum(task.sumo_s for task in tasks) / total_s
    print(f"{len(tasks):,} tasks, {total_s:,.0f} CPU s, {sumo_share:.0%} of it in SUMO")
    print(f"Serial share: {serial_s.total() / total_s:.1%} of the CPU time, during which no other task can run\n")
    print("| Cores | Simulated time, s | Speed-up |\n|---|---|---|")
    for label, core_count in [*zip(core_counts, core_counts, strict=True), ("Unlimited", len(tasks))]:
        duration_s = simulate_duration_s(tasks, core_count)
        print(f"| {label} | {duration_s:,.0f} | {total_s / duration_s:.1f} |")
    print("\n| Largest serial parts | CPU s |\n|---|---|")
    for location, duration_s in serial_s.most_common(12):
        print(f"| {location} | {duration_s:,.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(dest="command", required=True)
    record_parser, replay_parser = commands.add_parser("record"), commands.add_parser("replay")
    record_parser.add_argument("graph", type=Path)
    record_parser.add_argument("arguments", nargs=argparse.REMAINDER, help="those of trafficopt")
    replay_parser.add_argument("graph", type=Path)
    replay_parser.add_argument("--cores", type=int, nargs="+", default=[2, 16, 64])
    options = parser.parse_args()
    if options.command == "record":
        record_command(options.graph, options.arguments)
    else:
        print_replay(read_tasks(options.graph), options.cores)


if __name__ == "__main__":
    main()

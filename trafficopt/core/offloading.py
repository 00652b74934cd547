"""Lets a cluster execute the marked functions, without a change to their callers."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

type CallRunner = Callable[[partial[Any]], Any]

_RUNNER = ContextVar[CallRunner | None]("runner", default=None)


def mark_offloadable[**Parameters, Output](function: Callable[Parameters, Output]) -> Callable[Parameters, Output]:
    """Pass each call of `function` to the thread's `CallRunner`, if it has one.

    The first argument must be a route model, and the others picklable. `function` may modify only a random generator.
    """

    @wraps(function)
    def call_function(*arguments: Parameters.args, **options: Parameters.kwargs) -> Output:
        if run_call := _RUNNER.get():
            return run_call(partial(call_function, *arguments, **options))
        return function(*arguments, **options)

    return call_function


@contextmanager
def offload_calls(run_call: CallRunner) -> Iterator[None]:
    """Set the runner of the calling thread, and of each executor that it creates with `create_executor`."""
    with _RUNNER.set(run_call):
        yield


def create_executor(thread_count: int | None = None) -> ThreadPoolExecutor:
    """Return a thread pool whose threads offload as the calling thread does."""
    return ThreadPoolExecutor(thread_count, initializer=_RUNNER.set, initargs=(_RUNNER.get(),))

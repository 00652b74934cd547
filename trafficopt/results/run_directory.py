"""Locks a run directory, and writes it so that a crash at any moment leaves it complete or resumable."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from trafficopt.core.errors import InputError
from trafficopt.files.atomic import is_partial_file
from trafficopt.results.record_files import read_record, write_record
from trafficopt.results.records import RECORD_FORMAT, ResultRecord, SetupRecord

SETUP_FILE = "run.json"
LOCK_FILE, _STAGING_DIRECTORY = ".trafficopt.lock", ".trafficopt.partial"
# The first release's names. Users have such files too, so they are trafficopt's only beside that release's run.json.
_LEGACY_LOCK_FILE, _LEGACY_STAGING_DIRECTORY = ".lock", ".files.partial"


def read_setup(run_directory: Path) -> dict[str, Any] | None:
    """Return the "scenario", "options" and "digests" of the run's run.json, or None if it has no such file."""
    if not (path := run_directory / SETUP_FILE).exists():
        return None
    setup = read_record(path, SetupRecord).model_dump(include={"scenario", "options", "digests"}, exclude_unset=True)
    setup["options"].setdefault("micro", False)  # the default of the releases that could omit the key
    return setup


def get_recorded_date(run_directory: Path) -> dict[str, str]:
    """Return the run's `date` as a keyword of `load_scenario`, or {}. The default date changes from week to week."""
    with suppress(InputError):  # the caller reports a corrupt run.json when it uses the run
        if date := read_record(run_directory / SETUP_FILE, SetupRecord).scenario.date:
            return {"date": date}
    return {}


def is_finished(run_directory: Path) -> bool:
    """Return whether the run has a final result.json. One that records a failure of microscopic SUMO is not final."""
    path = run_directory / "result.json"
    with suppress(InputError):  # `read_result` reports a corrupt file
        return not read_record(path, ResultRecord).micro_error
    return path.exists()


def is_first_release_run(run_directory: Path) -> bool:
    """Return whether the first release wrote the directory's run.json. Raises `InputError` if that file is corrupt."""
    return (path := run_directory / SETUP_FILE).exists() and read_record(path, SetupRecord).lock_file is None


def find_last_unfinished_run(parent_directory: Path) -> Path:
    """Return the unfinished run in `parent_directory` that was started last. Raises `InputError` if there is none."""
    setup_paths = [path for path in parent_directory.glob(f"*/{SETUP_FILE}") if not is_finished(path.parent)]
    if not setup_paths:
        raise InputError(f"No unfinished run was found in {parent_directory}/. Specify its directory with --out.")
    return max(setup_paths, key=lambda path: path.stat().st_mtime).parent


@contextmanager
def create_output_directory(path: Path) -> Iterator[None]:
    """Create the directory `path`. An `OSError` in that, or in the body that prepares it, becomes an `InputError`."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(
            f"The directory {path} cannot be created: {error.strerror}. Specify another with --out."
        ) from None


@contextmanager
def open_run_directory(
    out: str | Path | None, setup: Mapping[str, Any] | None = None, *, resume: bool = False
) -> Iterator[Path | None]:
    """Create and lock the output directory `out`, and record `setup` there as run.json. Yields None without `out`.

    Raises `InputError` if another run holds the lock, or if the directory is not empty, unless `resume` is true and its
    run.json matches `setup`. Only trafficopt's own temporary entries are removed.
    """
    if out is None:
        if resume:
            raise InputError("--resume needs the run directory. Specify it with --out.")
        yield None
        return
    with ExitStack() as stack:
        with create_output_directory(run_directory := Path(out)):
            _check_unused(run_directory, setup, resume)
            stack.enter_context(lock_run_directory(run_directory, timeout_s=0))
        _check_unused(run_directory, setup, resume)  # again, as a run may have ended between the check and the lock
        for path in _find_temporary_entries(run_directory) - {run_directory / LOCK_FILE}:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if setup is not None and not (run_directory / "result.json").exists():
            write_record(run_directory / SETUP_FILE, SetupRecord(format=RECORD_FORMAT, lock_file=LOCK_FILE, **setup))
        yield run_directory


@contextmanager
def lock_run_directory(run_directory: Path, *, timeout_s: float) -> Iterator[None]:
    """Hold the write lock of `run_directory`. Raises `InputError` if it is not free within `timeout_s` seconds."""
    try:
        lock = FileLock(run_directory / LOCK_FILE, timeout=timeout_s, thread_local=False).acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing to {run_directory}. Wait for it, or specify another directory with --out."
        ) from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):
                (run_directory / LOCK_FILE).unlink()


@contextmanager
def stage_outputs(run_directory: Path) -> Iterator[Path]:
    """Yield a staging directory. On success its files move into `run_directory`, result.json last."""
    (staging_directory := run_directory / _STAGING_DIRECTORY).mkdir()
    try:
        yield staging_directory
        for path in sorted(staging_directory.rglob("*"), key=lambda path: (path.name == "result.json", path)):
            target = run_directory / path.relative_to(staging_directory)
            target.mkdir(exist_ok=True) if path.is_dir() else path.replace(target)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def _find_temporary_entries(run_directory: Path) -> set[Path]:
    """Return the lock files, staging directories and partial files that trafficopt created in `run_directory`."""
    paths = {
        path
        for path in run_directory.iterdir()
        if path.name in (LOCK_FILE, _STAGING_DIRECTORY) or is_partial_file(path)
    }
    with suppress(InputError):
        if is_first_release_run(run_directory):
            lock_path, staging_directory = run_directory / _LEGACY_LOCK_FILE, run_directory / _LEGACY_STAGING_DIRECTORY
            if lock_path.is_file() and not lock_path.stat().st_size:
                paths.add(lock_path)
            if staging_directory.is_dir() and not staging_directory.is_symlink():
                paths.add(staging_directory)
    return paths


def _check_unused(run_directory: Path, setup: Mapping[str, Any] | None, resume: bool) -> None:
    """Raise `InputError` unless `run_directory` is empty, or holds the run with `setup` that is to be resumed."""
    entry_names = {path.name for path in set(run_directory.iterdir()) - _find_temporary_entries(run_directory)}
    recorded_setup = read_setup(run_directory) if setup is not None else None
    if recorded_setup and resume:
        normalized_setup = json.loads(json.dumps(setup))
        if differences := _find_differences(recorded_setup, normalized_setup, is_first_release_run(run_directory)):
            raise InputError(
                f"The run in {run_directory} cannot be resumed, as this one differs in: {', '.join(differences)}. "
                "Specify its original options, or another directory with --out."
            )
    elif entry_names - ({SETUP_FILE} if recorded_setup else set()):
        is_resumable = recorded_setup and not is_finished(run_directory)
        remedy = "Add --resume to resume that run, or specify" if is_resumable else "Specify"
        raise InputError(f"{run_directory} is not empty, and is unchanged. {remedy} another directory with --out.")


def _find_differences(recorded: Mapping[str, Any], setup: Mapping[str, Any], is_first_release: bool) -> list[str]:
    """Return the names of the options and inputs in which `setup` differs from the `recorded` one."""
    names = [key for key, value in setup["options"].items() if recorded["options"].get(key) != value]
    digest_names = [key for key, value in setup["digests"].items() if recorded["digests"].get(key) != value]
    digest_names += {"buses"} & recorded["digests"].keys() - setup["digests"].keys()
    if is_first_release and recorded["scenario"]:
        # That release read the same files differently, so the scenario's arguments are compared, not their digests.
        keys = (recorded["scenario"] | setup["scenario"]).keys() - {"date"}
        names += sorted(key for key in keys if recorded["scenario"].get(key) != setup["scenario"].get(key))
        digest_names = [key for key in digest_names if key not in ("streets", "trips", "rules", "buses")]
    return names + [f"its {key}" for key in digest_names]

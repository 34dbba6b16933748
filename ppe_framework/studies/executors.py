"""Run a study's tasks here, on a `concurrent.futures` executor or on a Dask cluster."""

import gc
import multiprocessing.connection
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import contextmanager
from itertools import islice
from typing import Any

import cloudpickle

from ppe_framework.base import registry
from ppe_framework.base.errors import ConvergenceError, Error, InputError, PluginError
from ppe_framework.base.options import require_count
from ppe_framework.studies.entrants import Trial, explain
from ppe_framework.studies.local_code import pack

BATCH_SECONDS = 0.5  # long beside a message to a worker, and little to lose in a crash
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")

Work = Callable[[Trial, Any], Any]
Batch = list[tuple[Any, Any]]


def run_tasks(
    work: Work, trial: Trial, tasks: Iterable[Any], executor: Any, batched: bool = False
) -> Iterator[Batch]:
    """Lists of `(task, work(trial, task))`, as they finish. Few are under way at a time."""
    waiting, size = iter(tasks), 1

    def resize(done: Batch, seconds: float) -> int:
        return max(1, min(int(BATCH_SECONDS * len(done) / seconds), 4 * size)) if batched else 1

    if executor is None:
        while some := list(islice(waiting, size)):
            done, seconds = _run_batch(work, trial, some)
            size = resize(done, seconds)
            yield done
        return
    submit, workers = _connect(executor, work, trial)
    running: set[futures.Future[Any]] = set()
    try:
        while True:
            while len(running) < 2 * workers() and (some := list(islice(waiting, size))):
                running.add(submit(some))
            if not running:
                return
            finished, running = futures.wait(running, 1, futures.FIRST_COMPLETED)
            # Those that succeeded go first, to be kept.
            for future in sorted(finished, key=lambda f: f.cancelled() or bool(f.exception())):
                reply = future.result()
                done, seconds = pickle.loads(reply) if isinstance(reply, bytes) else reply
                size = resize(done, seconds)
                yield done
    except Error:
        raise
    except Exception as error:
        raise Error(
            f"The workers could not go on: {explain(error)} With a checkpoint, as in ppe run, "
            "the finished tasks are kept, and the same study resumes from them."
        ) from error
    finally:
        for future in running:
            future.cancel()


def portable(error: Exception) -> Exception:
    """`error`, or a stand-in if it would not survive the trip from a worker."""
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return Error(explain(error))
    return error


@contextmanager
def process_pool(workers: int) -> Iterator[futures.Executor]:
    """Worker processes that start afresh, since a fork can hang in JAX, and end with their parent.

    A script that uses it needs the guard `if __name__ == "__main__":`.
    """
    require_count("workers", workers, most=1024)
    # Each worker would otherwise start a thread for every core.
    limits = [name for name in THREAD_LIMITS if name not in os.environ]
    os.environ.update(dict.fromkeys(limits, "1"))
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    try:
        with futures.ProcessPoolExecutor(workers, context, _follow, (lifeline,)) as pool:
            try:
                yield pool
            except BaseException:
                held.close()  # don't wait for work that nobody wants
                raise
    finally:
        for name in limits:
            del os.environ[name]


@contextmanager
def dask_client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise PluginError(
            "A scheduler needs Dask. In a clone of the project, run: pip install '.[dask]'"
        ) from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r}: {error}") from error
    with client:
        yield client


def _follow(lifeline: Any) -> None:
    def leave() -> None:
        multiprocessing.connection.wait([lifeline])  # ready when the parent closes it, or dies
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave, daemon=True).start()


def _connect(
    executor: Any, work: Work, trial: Trial
) -> tuple[Callable[[list[Any]], futures.Future[Any]], Callable[[], int]]:
    """A function that submits a batch, and one that says how many can run at once."""
    if isinstance(executor, futures.ThreadPoolExecutor):
        return lambda some: executor.submit(_run_batch, work, trial, some), _size_of(executor)
    is_dask = hasattr(executor, "get_executor")
    if not is_dask and not callable(getattr(executor, "submit", None)):
        raise InputError(
            f"executor is {executor!r}, but must be a concurrent.futures executor or a Dask client."
        )
    _refuse_fork(executor, trial)
    try:
        parcel = pack((work, trial))
    except Exception as error:
        raise InputError(
            f"The problem and estimators can't be sent to workers: {error}. Open files, locks and "
            "the like inside the model, or use no executor."
        ) from error
    pool = executor.get_executor(pure=False) if is_dask else executor
    # A cluster may grow and shrink.
    workers = (lambda: sum(executor.nthreads().values()) or 1) if is_dask else _size_of(executor)
    return lambda some: pool.submit(_run_parcel, parcel, some), workers


def _size_of(executor: Any) -> Callable[[], int]:
    return lambda: getattr(executor, "_max_workers", None) or 64


def _refuse_fork(executor: Any, trial: Trial) -> None:
    context = getattr(executor, "_mp_context", None)
    if context and context.get_start_method() == "fork" and "jax" in sys.modules:
        used = {registry.name_of(entrant) for entrant in trial.entrants.values()}
        if any(p.name in used and "jax" in p.needs for p in registry.available("estimator")):
            raise InputError(
                "This pool forks, and JAX hangs in a forked process. Use "
                "ppe_framework.studies.process_pool(n), or give your pool "
                "mp_context=multiprocessing.get_context('spawn')."
            )


def _run_batch(work: Work, trial: Trial, tasks: list[Any]) -> tuple[Batch, float]:
    began = time.perf_counter()
    done = [(task, work(trial, task)) for task in tasks]
    seconds = time.perf_counter() - began + 1e-9
    if seconds > BATCH_SECONDS * len(tasks):
        gc.collect()  # backends that compile leave megabytes in cycles, which Python seldom visits
    return done, seconds


def _run_parcel(parcel: bytes, tasks: list[Any]) -> bytes:
    work, trial = pickle.loads(parcel)
    try:
        return cloudpickle.dumps(_run_batch(work, trial, tasks))
    except ConvergenceError as error:
        error.result = None  # it holds the model, which plain pickle may refuse
        raise

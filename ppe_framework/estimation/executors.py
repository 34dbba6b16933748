"""Run tasks here, on a `concurrent.futures` executor or on a Dask cluster."""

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
from functools import lru_cache, partial
from itertools import islice
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any, Protocol

import numpy as np

from ppe_framework.base import registry
from ppe_framework.base.errors import Error, InputError, PluginError, explain
from ppe_framework.base.options import require_count
from ppe_framework.data.pickling import dumps
from ppe_framework.estimation.local_code import pack
from ppe_framework.problem.densities import densities
from ppe_framework.problem.statement import Problem

BATCH_SECONDS = 0.5  # long beside a message to a worker, and little to lose in a crash
# The variables that keep a worker's linear algebra to one thread.
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
MOST_ON_WINDOWS = 61  # processes that one pool can wait for
_starting = threading.Lock()


class Cargo(Protocol):
    """What all tasks share. A worker checks that its `problems` and `plugins` arrived unchanged."""

    @property
    def problems(self) -> list[Problem]: ...

    @property
    def plugins(self) -> list[registry.Plugin]: ...


Work = Callable[[Any, Any], Any]
Batch = list[tuple[Any, Any]]


def run_tasks(
    work: Work, cargo: Cargo, tasks: Iterable[Any], executor: Any, batched: bool = False
) -> Iterator[Batch]:
    """Lists of `(task, work(cargo, task))`, as they finish. Few are under way at a time."""
    size, waiting = 1, iter(tasks)
    batches = iter(lambda: list(islice(waiting, size)), [])
    for some, (done, seconds) in dispatcher(work, cargo, executor)(batches):
        size = max(1, min(int(BATCH_SECONDS * len(done) / seconds), 4 * size)) if batched else 1
        yield list(zip(some, done, strict=True))


def dispatcher(work: Work, cargo: Cargo, executor: Any) -> Callable[[Iterator[Any]], Iterator[Any]]:
    """From batches of tasks to each with its results and seconds. The cargo is packed once."""
    if executor is None:
        return lambda batches: ((some, _run_batch(work, cargo, some)) for some in batches)
    _refuse_fork(pool := pool_of(executor), cargo)
    shared = isinstance(pool, futures.ThreadPoolExecutor)
    call = (_run_batch, work, cargo) if shared else (_run_parcel, _parcel(work, cargo))
    return partial(_gather, executor, call)


def pool_of(executor: Any) -> Any:
    pool = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
    if not callable(getattr(pool, "submit", None)):
        raise InputError(
            f"executor is {executor!r}, but must be a concurrent.futures executor or a Dask client."
        )
    return pool


def revived(broken: Any) -> futures.Executor:
    """A process pool like one that has lost a worker, and so takes no more tasks."""
    return futures.ProcessPoolExecutor(
        broken._max_workers, broken._mp_context, broken._initializer, broken._initargs
    )


def portable(error: Exception) -> Exception:
    """`error`, or a stand-in if it would not survive the trip from a worker."""
    try:
        pickle.loads(dumps(error))
    except Exception:  # a plugin's error may hold anything
        return Error(explain(error))
    return error


class _Worker(SpawnProcess):
    def start(self) -> None:
        """With one BLAS thread. That is inherited from our environment, which we put back."""
        with _starting:
            method = multiprocessing.get_start_method(allow_none=True)
            limits = [name for name in THREAD_LIMITS if name not in os.environ]
            os.environ.update(dict.fromkeys(limits, "1"))
            try:
                super().start()
            finally:
                for name in limits:
                    del os.environ[name]
                multiprocessing.set_start_method(method, force=True)  # spawning settles it


class _Workers(SpawnContext):
    Process = _Worker


@contextmanager
def process_pool(workers: int) -> Iterator[futures.Executor]:
    """Worker processes that start afresh, since a fork can hang in JAX, and end with their parent.

    A script that uses it needs the guard `if __name__ == "__main__":`.
    """
    require_count("workers", workers, most=1024)
    workers = min(workers, MOST_ON_WINDOWS) if sys.platform == "win32" else workers
    context = _Workers()
    lifeline, held = context.Pipe(duplex=False)
    with futures.ProcessPoolExecutor(workers, context, _follow, (lifeline,)) as pool:
        try:
            yield pool
        except BaseException:
            held.close()  # don't wait for work that nobody wants
            raise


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


def _gather(executor: Any, call: tuple[Any, ...], batches: Iterator[Any]) -> Iterator[Any]:
    pool = pool_of(executor)
    is_dask, shared = pool is not executor, call[0] is _run_batch
    size, due = getattr(pool, "_max_workers", 64), 0.0
    running: dict[futures.Future[Any], list[Any]] = {}
    try:
        while True:
            if is_dask and time.monotonic() >= due:  # clusters change, but asking takes a while
                size, due = sum(executor.nthreads().values()) or 1, time.monotonic() + 1
            # What has finished is handed on first, since a pool that has broken takes no more.
            if not any(future.done() for future in running):
                room = max(0, 2 * size - len(running))
                running |= {pool.submit(*call, some): some for some in islice(batches, room)}
            if not running:
                return
            finished = futures.wait(running, 1, futures.FIRST_COMPLETED).done
            # Those that succeeded go first, to be kept.
            for future in sorted(finished, key=lambda f: f.cancelled() or bool(f.exception())):
                reply = future.result() if shared else pickle.loads(future.result())
                yield running.pop(future), reply
    except Error:
        raise
    except Exception as error:  # each executor has its own, and a worker's arrive here too
        raise Error(
            f"The workers could not go on: {explain(error)} Do they have enough memory, and the "
            "same packages? A run with a checkpoint resumes from the finished tasks."
        ) from error
    finally:
        for future in running:
            future.cancel()


def _refuse_fork(pool: Any, cargo: Cargo) -> None:
    context = getattr(pool, "_mp_context", None)
    if context and context.get_start_method() == "fork" and "jax._src" in sys.modules:
        needs = [plugin.needs for plugin in cargo.plugins]
        if any("jax" in one for one in needs) or any(map(_computes_with_jax, cargo.problems)):
            raise InputError(
                "This pool forks, and JAX hangs in a forked process. Use "
                "ppe_framework.studies.process_pool(n), or give your pool "
                "mp_context=multiprocessing.get_context('spawn')."
            )


def _computes_with_jax(problem: Problem) -> bool:
    """However the model, noise or prior reaches JAX, it must hand our numbers to a device."""
    return not _runs(problem, "disallow_explicit") and _runs(problem, "allow")


def _runs(problem: Problem, transfers: str) -> bool:
    parameters = problem.parameters
    try:
        with sys.modules["jax"].transfer_guard_host_to_device(transfers):
            densities(problem)
            for dataset in problem.datasets:
                dataset.predict(parameters.start[parameters.indices(dataset.layout.names)])
    except Exception:  # the user's code. JAX has no class of error for a refused transfer
        return False
    return True


def _run_batch(work: Work, cargo: Cargo, tasks: list[Any]) -> tuple[list[Any], float]:
    began = time.perf_counter()
    done = [work(cargo, task) for task in tasks]
    seconds = time.perf_counter() - began + 1e-9
    if seconds > 4 * BATCH_SECONDS * len(tasks):
        gc.collect()  # backends that compile leave megabytes in cycles, which Python seldom visits
    return done, seconds


def _parcel(work: Work, cargo: Cargo) -> tuple[dict[str, str], bytes]:
    """The versions that a worker needs, and the cargo with densities to check it by."""
    used = {"ppe-framework", *(p.provider for p in cargo.plugins)}
    versions = {p.provider: p.version for p in registry.available() if not p.factory}
    try:
        content = pack((work, cargo, [*map(densities, cargo.problems)]))
    except Exception as error:  # the user's objects, as they are pickled
        raise InputError(
            f"The problem and estimators can't be sent to workers: {error}. Open files, locks and "
            "the like inside the model, or use no executor."
        ) from error
    return {name: versions[name] for name in used & versions.keys()}, content


def _run_parcel(parcel: tuple[dict[str, str], bytes], tasks: list[Any]) -> bytes:
    installed = {plugin.provider: plugin.version for plugin in registry.available()}
    for name, version in parcel[0].items():
        if installed.get(name) != version:
            raise PluginError(
                f"This run uses {name} {version}, but a worker has "
                f"{installed.get(name, 'none')}. Install the same version on every worker."
            )
    return dumps(_run_batch(*_opened(parcel[1], threading.get_ident()), tasks))


@lru_cache(maxsize=8)
def _opened(content: bytes, thread: int) -> tuple[Work, Cargo]:
    """Once for each of a worker's threads, so that what the tasks compile is kept."""
    work, cargo, expected = pickle.loads(content)
    for problem, sent in zip(cargo.problems, expected, strict=True):
        for part, found in densities(problem).items():
            if not np.allclose(found, sent[part], rtol=1e-6, atol=1e-6, equal_nan=True):
                raise InputError(
                    f"The {part} changed on the way to a worker: the density differs there. "
                    "Something in it does not survive pickling. Mend that, or use threads or no "
                    "executor."
                )
    return work, cargo

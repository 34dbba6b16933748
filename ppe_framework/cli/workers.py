"""The executor that `--workers` or `--scheduler` asks for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ppe_framework.base.errors import InputError
from ppe_framework.cli.outputs import note


@contextmanager
def executor_for(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    if workers is not None and scheduler is not None:
        raise InputError("Give --workers or --scheduler, but not both.")
    if workers is None and scheduler is None:
        yield None
        return
    from ppe_framework.estimation.executors import dask_client, process_pool  # slow to import

    place: Any = process_pool(workers or 0) if scheduler is None else dask_client(scheduler)
    with place as executor:
        if scheduler is not None and not executor.nthreads():
            note(f"The scheduler at {scheduler} has no workers yet. Waiting for one.")
        yield executor

"""Where the sets come from and where they are fitted changes no number."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import ppe_framework as ppe
from ppe_framework.estimation.many import run, sources
from ppe_framework.studies import process_pool

X = np.linspace(0, 5, 20)
RNG = np.random.default_rng(0)
RATES = RNG.uniform(0.7, 1.4, (6, 50, 1))
IMAGE = 10 * np.exp(-RATES * X) + 2 + 0.1 * RNG.standard_normal((6, 50, 20))
IMAGE[2, 3] = np.nan
DECAY = ppe.formula("a*exp(-k*x) + c")


def table(y, method="linear", x=X, **keywords):
    return ppe.estimate_many(DECAY, x, y, method, seed=1, **{"start": [8, 1, 1]} | keywords).table


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(run, "MOST_SETS", 70)
    monkeypatch.setattr(sources, "READ_AHEAD", 2000)


def test_a_mapped_file_and_any_order_of_axes(tmp_path):
    np.save(tmp_path / "movie.npy", np.moveaxis(IMAGE, -1, 0).astype(np.float32))
    movie = np.moveaxis(np.load(tmp_path / "movie.npy", mmap_mode="r"), 0, -1)
    assert table(movie).equals(table(np.array(movie, dtype=float, order="C")))
    assert table(movie[:, ::2]).k.to_numpy() == pytest.approx(
        table(IMAGE[:, ::2]).k.to_numpy(), abs=1e-5, nan_ok=True
    )


@pytest.mark.parametrize("shape", [(6, 50), (300,), (1, 2, 150)])
def test_a_dask_array_is_read_in_pieces(shape):
    array = pytest.importorskip("dask.array")
    y, sizes = IMAGE.reshape(*shape, 20), []

    class Watched:
        shape, dtype, ndim = y.shape, y.dtype, y.ndim

        def __getitem__(self, key):
            sizes.append(y[key].size)
            return y[key]

    pd.testing.assert_frame_equal(table(Watched()), table(y), rtol=1e-9)
    assert max(sizes) < y.size
    lazy = array.from_array(y, chunks=7)
    pd.testing.assert_frame_equal(table(lazy), table(y), rtol=1e-9)


def test_labelled_arrays_keep_their_labels():
    xarray = pytest.importorskip("xarray")
    cube = xarray.DataArray(IMAGE, {"row": 10.0 * np.arange(6)}, ("row", "column", "time"))
    dataset = ppe.estimate_many(DECAY, X, cube, "linear").to_xarray()
    assert dataset.k.sel(row=40.0).to_numpy() == pytest.approx(RATES[4, :, 0], abs=0.07)
    assert list(table(pd.DataFrame(IMAGE[0, :2], ["A1", "A2"])).index) == ["A1", "A2"]


def test_quantities_are_converted_once():
    unit = pytest.importorskip("pint").UnitRegistry()
    start = {"a": 8000 * unit.mV, "k": 1 / unit.s, "c": 1 * unit.V}
    noise = ppe.noise.Gaussian(100 * unit.mV)
    fits = ppe.estimate_many(
        DECAY, X * unit.s, IMAGE[0] * unit.V, "linear", start=start, noise=noise
    )
    pd.testing.assert_frame_equal(fits.table, table(IMAGE[0], noise=ppe.noise.Gaussian(0.1)))
    assert fits.units["a"] == "V"


def test_a_list_of_sets_may_differ_in_length():
    found = table([IMAGE[0, 0], IMAGE[0, 1, :15]], x=[X, X[:15]])
    assert found.k[1] == pytest.approx(table(IMAGE[0, 1:2, :15], x=X[:15]).k[0], rel=1e-5)


def test_each_set_may_be_an_image():
    across, down = np.meshgrid(np.arange(9.0), np.arange(9.0))

    def spot(x, a, u, v, c):
        return a * np.exp(-((x[0] - u) ** 2 + (x[1] - v) ** 2) / 4) + c

    places = np.random.default_rng(1).uniform(2, 6, (2, 9, 1, 1))
    y = np.random.default_rng(2).poisson(spot((across, down), 300, *places, 5))
    fits = ppe.estimate_many(spot, (across, down), y, "ml", noise="poisson", start=[200, 4, 4, 3])
    assert fits.best["u"] == pytest.approx(places[0].ravel(), abs=0.1)


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, process_pool])
def test_a_pool_gives_the_same_numbers(pool):
    with pool(2) as executor:
        assert table(IMAGE, "auto", executor=executor).equals(table(IMAGE, "auto"))
        assert table(IMAGE[0, :3], "imh", executor=executor).equals(table(IMAGE[0, :3], "imh"))


def test_a_cluster_gives_the_same_numbers_though_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    marker = str(tmp_path / "died")

    @dataclass(frozen=True)
    class DiesOnce:
        def estimate(self, job):
            return ppe.estimator("linear").estimate(job)

        def estimate_batch(self, batch):
            if not os.path.exists(marker):
                open(marker, "w").close()
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            return [batch.linear()]

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        assert table(IMAGE, DiesOnce(), executor=client).equals(table(IMAGE))
    assert os.path.exists(marker)

"""Arguments with labels go to the sets with those labels, or are refused."""

import datetime

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, Systematic

WELLS = list("ABCD")
T = np.array([1.0, 2, 4, 7])  # as many as there are wells, so that shapes tell nothing
GAINS = pd.Series([1.0, 2, 5, 9], WELLS)
WOBBLE = 1e-3 * np.cos(np.arange(16).reshape(4, 4) ** 2)
WIDE = pd.DataFrame(3 * np.outer(GAINS, T) + WOBBLE, WELLS, T)
CUBE = xr.DataArray(WIDE.to_numpy(), {"well": WELLS, "t": T})
SIGMA = xr.DataArray(np.arange(1.0, 17).reshape(4, 4), CUBE.coords)
FORMS = {
    "series": lambda s: s[::-1],
    "longer series": lambda s: pd.concat([pd.Series({"Z": 7.0}), s[::-1]]),
    "xarray": lambda s: xr.DataArray(s[::-1].rename_axis("well")),
}


def scaled(x, a, gain):
    return a * gain * x


def many(model, x, y, **keywords):
    return ppe.estimate_many(model, x, y, "linear", **keywords)


@pytest.mark.parametrize("y", [WIDE, CUBE], ids=["frame", "xarray"])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_value_for_each_set_goes_by_label(y, form):
    gains = form(GAINS)
    for fits in (
        many(scaled, T, y, fixed={"gain": gains}),
        many(lambda x, a: a * x["gain"] * x["t"], {"t": T, "gain": gains}, y),
        many(lambda x, a: a * x[1] * x[0], (T, gains), y),
    ):
        assert fits.best["a"] == pytest.approx(3, abs=1e-3)
    fits = many(lambda x, a: a * x, T, y, noise=Systematic(Gaussian(gains)), start={"a": gains})
    assert fits.std["a"] == pytest.approx(GAINS / np.linalg.norm(T))
    assert [fits.problem(i).parameters.start[0] for i in range(4)] == list(GAINS)


@pytest.mark.parametrize(
    "sigma",
    [SIGMA.T, SIGMA[::-1, ::-1], SIGMA.to_pandas().T[::-1], SIGMA.to_pandas().iloc[::-1, ::-1]],
)
@pytest.mark.parametrize("y", [WIDE, CUBE, CUBE.T], ids=["frame", "xarray", "turned"])
def test_tables_pair_along_both_axes(y, sigma):
    x = T if y is WIDE else CUBE.t[::-1]
    fits = many(lambda x, a: a * x, x, y, noise=Gaussian(sigma))
    assert fits.best["a"] == pytest.approx(3 * GAINS, abs=1e-2)
    assert fits.std["a"] == pytest.approx(((T / SIGMA.to_numpy()) ** 2).sum(axis=1) ** -0.5)


@pytest.mark.parametrize("count", [3, 4])
def test_labels_that_agree_by_chance_pair_nothing(count):
    y, numbers = WIDE.to_numpy()[:count], np.arange(1, 5)
    for x, own in (
        (pd.Series(T, numbers), pd.DataFrame(y, numbers[:count], T)),
        (pd.Series(T, numbers), pd.DataFrame(y, numbers[:count], numbers)),
        (xr.DataArray(T), xr.DataArray(y)),
    ):
        assert many(lambda x, a: a * x, x, own).best["a"] == pytest.approx(3 * GAINS[:count], 1e-3)


def test_ragged_sets_are_refused_in_another_order_than_their_x():
    x, y = [pd.Series(T[:3])[::-1], pd.Series(T)], [pd.Series(T[:3]), pd.Series(T)]
    with pytest.raises(ppe.InputError, match="different orders"):
        many(lambda x, a: a * x, x, y)


def test_labels_with_a_parameters_name_reach_xarray():
    by = pd.Series(np.repeat(WELLS, 4), name="a")
    found = many(lambda x, a: a * x, np.tile(T, 4), WIDE.to_numpy().ravel(), by=by).to_xarray()
    assert found.a.sel(a_label="B").item() == pytest.approx(6, 1e-3)


def test_an_image_takes_a_map_that_is_turned_or_has_one_dimension():
    gain = xr.DataArray(np.arange(1.0, 10).reshape(3, 3), dims=("row", "column"))
    t = xr.DataArray(T[:3], dims="t")
    for own in (gain, gain[0], gain[:, 0]):
        y = 3 * own.broadcast_like(gain) * t + WOBBLE[0, :3]
        fits = many(scaled, t, y, fixed={"gain": own.T})
        assert fits.best["a"] == pytest.approx(np.full((3, 3), 3), abs=1e-3)


def test_starts_go_by_the_names_of_parameters_and_sets():
    starts = pd.DataFrame({"b": -GAINS, "a": GAINS})[::-1]
    long = WIDE.stack()
    wells, t = (long.index.get_level_values(i) for i in range(2))
    for start in (starts, starts.T, {"a": dict(starts.a), "b": xr.DataArray(starts.b)}):
        for fits in (
            many(lambda x, a, b: a * x + b, T, WIDE, start=start),
            many(lambda x, a, b: a * x + b, t, long, by=wells, start=start),
        ):
            assert list(fits.problem(1).parameters.start) == [2, -2]
    fits = many(lambda x, a, b: a * x + b, T, WIDE[:2], start=pd.Series({"b": 5.0, "a": 7.0}))
    assert list(fits.problem(1).parameters.start) == [7, 5]


@pytest.mark.parametrize(
    ("y", "keywords"),
    [
        (WIDE, {"fixed": {"gain": GAINS.rename({"D": "d"})}}),
        (WIDE, {"fixed": {"gain": GAINS.rename({"D": "A"})}}),
        (CUBE, {"fixed": {"gain": FORMS["xarray"](GAINS.rename({"D": "d"}))}}),
        (WIDE.to_numpy(), {"fixed": {"gain": GAINS}, "start": {"a": GAINS[::-1]}}),
        (WIDE, {"fixed": {"gain": 1}, "bounds": {"a": (0, 4 * GAINS[::-1])}}),
        (WIDE, {"fixed": {"gain": 1}, "prior": {"a": stats.norm(GAINS[::-1], 1)}}),
    ],
)
def test_what_cannot_be_paired_is_refused(y, keywords):
    with pytest.raises(ppe.InputError):
        many(scaled, T, y, **keywords)


@pytest.mark.parametrize(
    ("x", "y", "noise"),
    [
        (CUBE.t[::-1], CUBE[0], None),
        (T, CUBE[0], Systematic(Gaussian(SIGMA[0, ::-1]))),
        (T, CUBE.T, Gaussian(SIGMA)),
        (T, WIDE.T, Gaussian(SIGMA.to_pandas())),
        (T, WIDE.T, Gaussian(SIGMA.to_pandas()[::-1].T)),
        (T[:3], WIDE.T[:3], Gaussian(GAINS[::-1])),
        (T, WIDE.loc["A"].round(), ppe.noise.Binomial(pd.Series(30 + T, T)[::-1])),
    ],
)
def test_a_problem_refuses_labels_in_another_order(x, y, noise):
    with pytest.raises(ppe.InputError, match=r"different orders|are the columns"):
        ppe.Problem(lambda x, a: a * np.ones(y.shape), x, y, noise=noise)


def test_an_hdf5_data_set_and_masked_blocks_are_read(tmp_path):
    with h5py.File(tmp_path / "plate.h5", "w") as file:
        file["y"] = WIDE.to_numpy()
        assert many(lambda x, a: a * x, T, file["y"]).best["a"] == pytest.approx(3 * GAINS, 1e-3)
    spoilt = da.ma.masked_greater(da.from_array(WIDE.to_numpy() + 1e3 * np.eye(4), 2), 999)
    for fits in (
        many(lambda x, a: a * x, T, spoilt),
        many(lambda x, a: a * x, np.tile(T, 4), spoilt.ravel(), by=np.repeat(WELLS, 4)),
    ):
        assert fits.best["a"] == pytest.approx(3 * GAINS, 1e-3)


def test_several_columns_make_a_set_of_each_combination():
    table = pd.DataFrame({"plate": np.repeat([1, 2], 8), "well": np.repeat(list("abab"), 4)})
    table["t"], y = np.tile(T, 4), WIDE.to_numpy().ravel()
    columns, model = table[["plate", "well"]], ppe.formula("a*t")
    for by in (columns, pd.MultiIndex.from_frame(columns), [table.plate, table.well], [*columns]):
        fits = many(model, table, y, by=by)
        assert list(fits.labels) == [(1, "a"), (1, "b"), (2, "a"), (2, "b")]
        assert fits.best["a"] == pytest.approx(3 * GAINS, 1e-3)
        assert len(ppe.Problem(model, table, y, by=by, local=["a"]).grouping) == 4
        with pytest.raises(ppe.InputError, match="nested or crossed"):
            ppe.Problem(model, table, y, by=by, random=["a"])


@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2024-03-30", periods=4, tz="Europe/Paris"),
        pd.period_range("2024-01", periods=4, freq="M"),
        pd.period_range("2024-01-01", periods=4, freq="W"),
        pd.interval_range(0.5, 4.5),
        pd.interval_range(pd.Timestamp("2024-01-01"), periods=4, closed="left"),
        pd.Index([datetime.date(2024, 1, day) for day in range(1, 5)]),
        pd.Index([datetime.time(hour) for hour in range(4)]),
        pd.MultiIndex.from_arrays([WELLS, pd.to_timedelta(T, "h")]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_come_back_from_a_file(labels, tmp_path):
    y = WIDE.to_numpy().ravel()
    many(lambda x, a: a * x, np.tile(T, 4), y, by=labels.repeat(4)).save(tmp_path / "fits.nc")
    loaded = ppe.load(tmp_path / "fits.nc").labels
    assert [(type(one), one) for one in loaded] == [(type(one), one) for one in labels]

import dataclasses
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.stats as st
from hypothesis import given
from hypothesis import strategies as some

import ppe_framework as ppe
from ppe_framework.noise import Gaussian, Independent
from ppe_framework.plugin import Likelihood
from ppe_framework.results.storage.values import Encoder, decode
from tests import cases, reference
from tests.cases import X, line
from tests.results.kinds import KINDS, Y, fit, fitted, four, models_of, unbatched_line

pytestmark = pytest.mark.filterwarnings("error")
SAVED = Path(__file__).parents[1] / "data" / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "résultat 1.nc"


def reloaded(result, path, **keywords):
    result.save(path)
    return ppe.load(path, **keywords)


def assert_same(loaded, result):
    def plain(value):
        return vars(value) if dataclasses.is_dataclass(value) else value

    for field in dataclasses.fields(result):
        if field.name not in ("problem", "saved_pointwise", "saved_scores", "saved_evidence"):
            first, second = (plain(getattr(one, field.name)) for one in (loaded, result))
            np.testing.assert_equal(first, second, field.name)
    assert repr(loaded) == repr(result)
    if loaded.saved_evidence:
        assert loaded.evidence() == result.evidence()


@pytest.mark.parametrize("method", ["auto", "imh"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_comes_back_whole(kind, method, path):
    result = fitted(kind, method)
    bare = reloaded(result, path)
    assert_same(bare, result)
    assert bare.derive(result.names[0]).low == result.derive(result.names[0]).low
    loaded = reloaded(bare, path, model=models_of(result))  # saved again without its model
    assert four(loaded.predict(dataset=0)) == pytest.approx(
        four(result.predict(dataset=0)), nan_ok=True
    )
    points, levels = np.split(result.samples[:9], [len(result.problem.parameters.names)], axis=1)
    densities = (Likelihood(one.problem).log_density(points, levels) for one in (loaded, result))
    assert next(densities) == pytest.approx(next(densities))


@pytest.mark.parametrize(
    "prior",
    [
        {"a": st.lognorm(0.3, scale=2), "b": st.Normal(mu=2, sigma=0.1)},
        {"a": st.Uniform(a=0.9, b=3), "noise.sigma": st.halfnorm(0, 0.2)},
        st.multivariate_t([1, 2], 0.01 * np.eye(2), df=3),
    ],
)
def test_scipys_priors_come_back(prior, path):
    result = fit(ppe.Problem(ppe.formula("a + b*x"), X, Y, prior=prior), "quadratic")
    assert fit(reloaded(result, path).problem, "quadratic").mean == pytest.approx(result.mean)


def test_a_distribution_that_is_code_is_named_when_needed(path):
    class Bell(st.rv_continuous):
        _pdf, _ppf = staticmethod(lambda x: st.norm.pdf(x)), staticmethod(lambda q: st.norm.ppf(q))

        def _stats(self):
            return 0, 1, 0, 0

    problem = ppe.Problem(line, X, Y, prior={"a": Bell()()}, noise=Independent(Bell()()))
    result = fit(problem, "linear")
    loaded = reloaded(reloaded(result, path), path, model=line)
    assert four(loaded.predict(3, noise=0.1)) == pytest.approx(four(result.predict(3, noise=0.1)))
    loaded.report(path.with_suffix(".html"))
    with pytest.raises(ppe.UnsupportedError, match="Python code"):
        loaded.profile("a")


def test_a_model_is_needed_and_verified(path):
    result = fit(cases.exact_line())
    loaded = reloaded(result, path)
    with pytest.raises(ppe.InputError, match=r"line\(x, a, b\).*model=f"):
        loaded.predict(4.5)
    assert loaded.predict(4.5, model=line).std == pytest.approx(0.158114, rel=1e-5)
    assert ppe.load(path, model="a + b*x").invert(10).mean == pytest.approx(4.5)
    for wrong in (lambda x, a, b: a + 1.001 * b * x, lambda x, a, b: 1 + b * x):
        with pytest.raises(ppe.InputError, match="not the model that was fitted"):
            ppe.load(path, model=wrong)
    with pytest.raises(ppe.InputError, match="has the parameters c, b"):
        ppe.load(path, model=lambda x, c, b: c + b * x)


def test_a_pointwise_function_is_wrapped_again(path):
    result = fitted("multivariate", "linear")
    loaded = reloaded(result, path, model=models_of(result)[0].function)
    assert loaded.predict([0.2]).mean == pytest.approx(result.predict([0.2]).mean)


def test_a_slow_models_result_derives_the_same_without_the_model(path):
    result = fit(
        ppe.Problem(ppe.pointwise(lambda x, a, b: float(a + b * x)), X, Y, noise=Gaussian(0.5))
    )
    assert len(result.posterior_draws) <= 1000
    loaded = reloaded(result, path)
    assert four(loaded.derive("a + b")) == pytest.approx(four(result.derive("a + b")))
    skewed, error = loaded.derive("exp(3*a)"), 0.0423 * result.std["a"]  # of 4000 draws
    ends = np.log([skewed.low, skewed.high]) / 3
    assert ends == pytest.approx(result.interval()["a"], abs=4.5 * error)
    right = four(result.derive("exp(3*a)"))
    assert four(ppe.load(path, models_of(result)).derive("exp(3*a)")) == pytest.approx(right)


def test_few_draws_on_a_curved_ridge_are_used_and_announced(path):
    case = reference.NIST["Lanczos2"]
    problem = ppe.Problem(case.model, case.x, case.y, noise=Gaussian(case.sigma), start=case.values)
    result = fit(problem, draws=50_000)  # enough to show that the linear intervals hold
    loaded = reloaded(
        dataclasses.replace(result, posterior_draws=result.posterior_draws[:150]), path
    )
    with pytest.warns(ppe.CheckWarning, match="distinct draws"):
        found = loaded.derive(lambda **values: case.model(case.x, **values))
    assert found.std == pytest.approx(result.predict().std, rel=4.5 / np.sqrt(2 * 75))


def test_odd_names_options_and_x(path):
    class Line:
        parameters = dict.fromkeys(["chain", "a/b", " \0\ud800", "a_b", "y_dim_0", "", "é" * 300])

        def predict(self, x, values):
            return sum(value * np.cos(i * x.t) for i, value in enumerate(values.values()))

    class Rig:
        t = X / 3

        def __repr__(self):
            raise RuntimeError

    loop = []
    loop += [loop, loop]
    options = {"f": line, 3: {"$": np.inf}, "loop": loop, "big": 2**80, "grid": np.eye(2) > 0}
    result = dataclasses.replace(
        fit(ppe.Problem(Line(), Rig(), Y), "linear"), options=options, seed=2**70
    )
    loaded = reloaded(result, path, model=Line())
    assert (loaded.names, loaded.seed) == (result.names, 2**70)
    assert (loaded.samples == result.samples).all()
    assert loaded.options["f"].startswith("<function line") and loaded.options[3] == {"$": np.inf}
    assert loaded.predict(Rig()).std == pytest.approx(result.predict().std)
    with pytest.raises(ppe.InputError, match="Pass x"):
        loaded.predict()


def through_json(value):
    encoder = Encoder()
    return decode(json.loads(json.dumps(encoder(value), allow_nan=False)), encoder.arrays.get)


LEAVES = some.none() | some.booleans() | some.integers() | some.floats() | some.text()


@given(
    some.recursive(
        LEAVES,
        lambda inner: (
            some.lists(inner)
            | some.tuples(inner, inner)
            | some.dictionaries(some.sampled_from(["$", "value", 1, (1, 2), None]), inner)
        ),
        max_leaves=10,
    )
)
def test_plain_values_come_back(value):
    assert repr(through_json(value)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.array(["2026-01-01", "NaT"], dtype="datetime64[s]"),
        np.array([[1 + 2j]], dtype=np.complex64),
        np.array(["a", "é"]),
        np.array([b"\xff"]),
        np.array([None, "a", 2], dtype=object),
        np.array([(1.0, "a")], dtype=[("t", float), ("k", "U1")]),
        np.empty((0, 3)),
        np.array(2, dtype=">i2"),
    ],
)
def test_arrays_come_back(array, path):
    result = dataclasses.replace(fitted("formula", "linear"), options={"array": array})
    assert repr(reloaded(result, path).options["array"]) == repr(array)


def test_a_data_frame_comes_back():
    frame = pd.DataFrame({"t": [1.5, 2], 0: ["a", "b"], "on": [True, False]}, index=["p", "q"])
    frame["kind"] = pd.Categorical(["a", "b"], ["b", "a", "c"], ordered=True)
    frame["when"] = pd.date_range("2026-01-01", periods=2, tz="Europe/Berlin")
    pd.testing.assert_frame_equal(through_json(frame), frame)


def test_bad_files_are_refused_by_cause(path):
    with pytest.raises(ppe.InputError, match="No such file"):
        ppe.load(path)
    result = fitted("formula", "linear")
    result.save(path)
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(result.samples[5, 0].tobytes())] ^= 1
    for content in (b"", b"x,y\n1,2\n", whole[:100], whole[: len(whole) // 2], whole[:-1], flipped):
        path.write_bytes(content)
        with pytest.raises(ppe.InputError, match="cut short or damaged, or is not a saved result"):
            ppe.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 4
    with pytest.raises(ppe.InputError, match=r"format version 4.*Upgrade"):
        ppe.load(path)
    h5py.File(path, "w").close()
    with pytest.raises(ppe.InputError, match="HDF5 file, but not a saved result"):
        ppe.load(path)


@pytest.mark.parametrize("write", ["save", "report"])
def test_bad_places_are_refused(write, tmp_path):
    method = getattr(fitted("formula", "linear"), write)
    with pytest.raises(ppe.InputError, match="Create the folder"):
        method(tmp_path / "missing" / "r")
    with pytest.raises(ppe.InputError, match="not a regular file"):
        method(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs resource limits and links")
@pytest.mark.parametrize("handling", ["SIG_DFL", "SIG_IGN"])
def test_a_save_that_dies_half_way_leaves_the_earlier_file(handling, path):
    """Passing the limit on a file's size kills the process, or else fails a write."""
    fitted("formula", "linear").save(path)
    before = path.read_bytes()
    script = f"""
import resource, signal, sys, ppe_framework as ppe
result = ppe.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.{handling})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before) // 2},) * 2)
result.save(sys.argv[1])
"""
    done = subprocess.run(
        [sys.executable, "-B", "-c", script, path], capture_output=True, text=True
    )
    assert path.read_bytes() == before
    if handling == "SIG_DFL":
        assert done.returncode < 0 and len(list(path.parent.iterdir())) == 2
    else:
        assert "InputError: Can't write" in done.stderr and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")
def test_saving_over_a_file_keeps_its_links_and_permissions(path):
    path.touch(0o600)
    (link := path.with_name("link.nc")).symlink_to(path)
    fitted("formula", "linear").save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert ppe.load(path).method == "linear"


def test_format_1_closed_form():
    """Never write these files again: they stand for the ones that users hold."""
    result = ppe.load(SAVED / "format-1-thermometer.nc")
    right = reference.metrology("gum-h3-thermometer")["recomputed"]
    assert (result.method, result.seed, result.dof, result.linear_holds) == ("linear", 1, 9, True)
    assert result.std["b"] == pytest.approx(right["u_b"])
    assert result.predict(30, noise=True).std == pytest.approx(right["u_single_reading_30"])
    assert result.checks["linear"].passed and result.options["estimator"] == "auto"
    assert result.versions["ppe-framework"] == "0.1.0"


def test_format_1_samples(tmp_path):
    """One joint fit with every kind of noise, whose mode shows that its problem is whole."""
    result = ppe.load(SAVED / "format-1-joint.nc")
    expected = json.loads((SAVED / "format-1-joint.json").read_text())
    assert result.mean == pytest.approx(expected["mean"], rel=1e-12)
    assert result.chains.shape[:2] == result.sampler_stats["accepted"].shape
    assert fit(
        ppe.load(SAVED / "format-1-joint.nc", [line] + [None] * 5).problem, "quadratic"
    ).mean == pytest.approx(expected["mode"], rel=1e-6)
    assert_same(reloaded(result, tmp_path / "again.nc"), result)


def test_a_result_pickles_and_can_still_get_more_draws():
    result = fit(ppe.Problem(unbatched_line, X, Y, noise=Gaussian(0.5)))
    copy = pickle.loads(pickle.dumps(result))
    assert (four(copy.derive("exp(3*a)")) == four(result.derive("exp(3*a)"))).all()


@pytest.mark.parametrize("name", ["priors", "counts", "x-noise", "groups"])
def test_format_1_small_results(name, tmp_path):
    result = ppe.load(SAVED / f"format-1-{name}.nc")
    expected = json.loads((SAVED / "format-1-small.json").read_text())[name]
    assert (result.method, list(result.checks)) == (expected["method"], expected["checks"])
    assert result.mean == pytest.approx(expected["mean"], rel=1e-12)
    assert result.std == pytest.approx(expected["std"], rel=1e-12)
    assert four(result.predict(4.5))[:2] == pytest.approx(expected["at 4.5"])
    assert fit(result.problem, "quadratic").best == pytest.approx(expected["mode"], rel=1e-5)
    assert_same(reloaded(result, tmp_path / "again.nc"), result)
    result.report(tmp_path / "report.html")


@pytest.mark.parametrize("name", ["proportional", "joint", "columns"])
def test_format_2(name, tmp_path):
    result = ppe.load(SAVED / f"format-2-{name}.nc")
    expected = json.loads((SAVED / "format-2.json").read_text())[name]
    assert (result.method, list(result.checks)) == (expected["method"], expected["checks"])
    for member in ("mean", "std", "aic"):
        assert getattr(result, member) == pytest.approx(expected[member], rel=1e-12)
    assert fit(result.problem, "quadratic").best == pytest.approx(expected["mode"], rel=1e-4)
    assert_same(reloaded(result, tmp_path / "again.nc"), result)
    result.report(tmp_path / "report.html")


DAYS = pd.Series(pd.date_range("2021-03-01", periods=10, tz="UTC"), index=list("qrstuvwxyz"))
SERIES = {
    "dates": (lambda t, a, b: a + b * (t - DAYS.iloc[0]).dt.days, DAYS, ["2021-03-05", DAYS[4:5]]),
    "numbers": (lambda t, a, b: a + b * (t - t.iloc[0]), pd.Series(X + 5), [9, pd.Series([9])]),
    "in a dict": (lambda x, a, b: a + b * x["t"].abs(), {"t": pd.Series(-X)}, [-4, {"t": [4]}]),
    "in a tuple": (lambda x, a, b: a + b * x[0].dt.day - b, (DAYS, X), [(DAYS.iloc[4], 0)]),
}


@pytest.mark.parametrize("name", SERIES)
def test_a_model_that_needs_a_series_gets_one(name, path):
    model, x, places = SERIES[name]
    result = fit(ppe.Problem(model, x, Y, noise=Gaussian(0.5)), "linear")
    right = fit(ppe.Problem(line, X, Y, noise=Gaussian(0.5)), "linear")
    for one in (result, reloaded(result, path, model=model)):
        assert four(one.predict()) == pytest.approx(four(right.predict()))
        for place in places:
            assert four(one.predict(place)).ravel() == pytest.approx(four(right.predict(4)))
    curve = one.plot().axes[0].lines[-1].get_ydata()
    assert np.sort(curve)[[0, -1]] == pytest.approx(right.predict([0, 9]).mean)

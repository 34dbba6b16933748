import numpy as np
import pytest
from pytest import approx

X = np.arange(12.0)
Y = 3 + 1.5 * X + 0.1 * np.cos(2 * X) + 9 * (X < 2)
KEPT = (X > 2) & (X < 11)
SLOPE = (2 + X[KEPT]) @ Y[KEPT] / ((2 + X[KEPT]) ** 2).sum()


@pytest.mark.parametrize("where", ["2 < x < 11", "t > 2 and T < 1", "(x > 2) & (y < 19)"])
def test_a_tie_and_a_range(ppe, table, where):
    data = table("t,v,T", X, Y, 1 * (X == 11))
    options = ("--y", "v", "--tie", "a=2*b", "--where", where, "--estimator", "linear", "--json")
    found = ppe("fit", data, "--model", "a + b*t", "--derive", "a", *options).json()
    assert found["best"]["b"] == approx(SLOPE)
    assert found["derived"]["a"]["mean"] == approx(2 * SLOPE)


def test_a_range_must_be_a_condition_on_columns(ppe, table):
    for where, words in (("x + 2", "must be a condition"), ("time > 2", "time")):
        done = ppe("fit", table("t,v", X, Y), "--model", "a + b*x", "--where", where)
        assert done.status and words in done.err


def test_rivals_take_the_ties_that_they_have(ppe, table):
    models = ("--model", "a + b*x", "--model", "c + d*x + e2*x^2")
    done = ppe(
        "choose",
        table("t,v", X, Y),
        *models,
        "--tie",
        "a=2*s",
        "--tie",
        "b=s",
        "--start",
        "s=1",
        "--where",
        "x > 2",
    )
    assert done.status == 0, done.err


def test_a_study_file(ppe, table, tmp_path):
    table("t,v", X, Y)
    lines = ['model = "a + b*x"', 'estimators = ["linear"]', 'tied = { a = "2*b" }', "[data]"]
    lines += ['file = "data.csv"', 'where = "2 < x < 11"', "[compare]"]
    (tmp_path / "study.toml").write_text("\n".join(lines))
    done = ppe("run", "study.toml")
    assert done.status == 0 and f"{SLOPE:.3f}" in done.out


@pytest.mark.parametrize(
    "options",
    [
        ("--noise", "gaussian(err) + gaussian_process(exponential, 0.5, 2e+0) + gaussian(more)"),
        ("--sigma", "err", "--noise", "gaussian_process('exponential', 0.5, 2) + gaussian(more)"),
    ],
)
def test_noises_add(ppe, table, options):
    err, more = 0.1 + X / 50, 0.3 - X / 50
    data = table("t,v,err,more", X, Y, err, more)
    done = ppe("fit", data, "--model", "b*t", "--estimator", "linear", "--json", *options)
    cov = 0.25 * np.exp(-np.abs(X[:, None] - X) / 2) + np.diag(err**2 + more**2)
    assert done.json()["std"]["b"] == approx((X @ np.linalg.solve(cov, X)) ** -0.5)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ppe_framework import markov
from ppe_framework.base.errors import InputError

GRID = np.linspace(-1, 1.5, 251)
FLIP = [[0.9, 0.1], [0.3, 0.7]]


@pytest.mark.parametrize(
    ("y", "sigma", "best", "linear", "quadratic", "heavy_tailed"),
    [
        ((0.7, 0.1), (0.2, 0.2), 0.58998, 0.13833, 0.12743, 0.29769),
        ((0.1, 0.6), (0.3, 0.2), 0.75460, 0.10907, 0.12424, 0.98511),
    ],
)
def test_forbes_curve(y, sigma, best, linear, quadratic, heavy_tailed):
    # One Newton step restores the digits that the quoted optimum and its uncertainty lack.
    curve = np.polynomial.Polynomial([0, 1])
    cost = (((y[0] - curve) / sigma[0]) ** 2 + ((y[1] - curve**3) / sigma[1]) ** 2) / 2
    best -= cost.deriv()(best) / cost.deriv(2)(best)
    scale = cost.deriv(2)(best) ** -0.5
    assert scale == pytest.approx(quadratic, abs=5e-6)
    for proposal, expected in [
        (stats.norm(best, linear), 1.0),
        (stats.norm(best, scale), 1.0),
        (stats.t(4, best, scale), heavy_tailed),
    ]:
        matrix = markov.transition_matrix(np.exp(-cost(GRID)), proposal.pdf(GRID))
        assert markov.second_eigenvalue(matrix) == pytest.approx(expected, abs=5e-6)


WEIGHT = st.floats(1e-3, 1) | st.sampled_from([0.0, 5e-324, 1e-310, 1e-200, 1e-30])


@given(st.lists(st.tuples(WEIGHT, WEIGHT), min_size=1, max_size=12))
def test_any_grid_obeys_the_theory(pairs):
    p, q = np.transpose([*pairs, (0.5, 0.5)])
    matrix = markov.transition_matrix(p, q)
    p, q = p / p.sum(), q / q.sum()
    assert matrix.min() >= 0
    np.testing.assert_allclose(matrix.sum(axis=1), 1, rtol=1e-13)
    flow = p[:, None] * matrix
    np.testing.assert_allclose(flow, flow.T, rtol=1e-11, atol=1e-300)
    normal = p > 1e-300  # a ratio of subnormal numbers has few digits
    if (normal | (p == 0)).all():
        expected = 1 - np.min(q[normal] / p[normal])
        assert markov.second_eigenvalue(matrix) == pytest.approx(expected, abs=1e-7)


def test_a_state_that_is_never_proposed_is_never_left():
    matrix = markov.transition_matrix([1, 1, 0, 0], [0, 1, 1, 0])
    expected = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0.5, 0.5, 0], [0, 0.5, 0.5, 0]]
    np.testing.assert_array_equal(matrix, expected)


def test_a_periodic_chain_never_forgets():
    assert markov.second_eigenvalue([[0, 1], [1, 0]]) == pytest.approx(1)


@pytest.mark.parametrize("steps", [0, 1, 2, 3, 7, 20, 10**18])
@pytest.mark.parametrize("start", [0, [5, 0]])
def test_evolve_follows_the_closed_form(start, steps):
    away = 0.25 * 0.6**steps
    expected = [0.75 + away, 0.25 - away]
    np.testing.assert_allclose(markov.evolve(FLIP, start, steps), expected, atol=1e-14)


@pytest.mark.parametrize(("a", "b"), [(2**-0.5, 0.70711), (0.05, 0.99875), (1, 0)])
def test_random_walk_is_stationary_with_correlation_b(a, b):
    chains = 50_000
    walk = markov.random_walk(a, 20, chains, seed=1)
    assert walk.shape == (chains, 20)
    for step in (0, 18):
        assert walk[:, step].std() == pytest.approx(1, abs=4 / np.sqrt(2 * chains))
        correlation = np.corrcoef(walk[:, step], walk[:, step + 1])[0, 1]
        assert correlation == pytest.approx(b, abs=4 * (1 - b**2) / np.sqrt(chains))


def test_random_walk_follows_its_seed():
    first, again, other = (markov.random_walk(0.5, 5, 2, seed) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).all()


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (markov.transition_matrix, ([1, -1], [1, 1]), r"p\[1\] is -1"),
        (markov.transition_matrix, ([1, 1], [np.nan, 1]), r"q\[0\] is nan"),
        (markov.transition_matrix, ([0, 0], [1, 1]), "zero everywhere"),
        (markov.transition_matrix, ([1, 1], [1, 1, 1]), "one grid"),
        (markov.transition_matrix, ([1j, 1], [1, 1]), "real numbers"),
        (markov.transition_matrix, (np.ones(10_001), np.ones(10_001)), "10,000"),
        (markov.second_eigenvalue, (np.transpose(FLIP),), "transpose"),
        (markov.second_eigenvalue, ([[0.5, 0.5]],), "square"),
        (markov.second_eigenvalue, ([[1]],), "one state"),
        (markov.evolve, (FLIP, 2, 1), "0 to 1"),
        (markov.evolve, (FLIP, [1, 0, 0], 1), "2 states"),
        (markov.evolve, (FLIP, 0, -1), "steps is -1"),
        (markov.random_walk, (1.5, 10, 1, 0), "a is 1.5"),
        (markov.random_walk, (0.5, 2.5, 1, 0), "steps is 2.5"),
        (markov.random_walk, (0.5, 10, 1, -1), "seed is -1"),
        (markov.random_walk, (0.5, 10**6, 10**6, 0), "at most"),
    ],
)
def test_bad_input(function, arguments, message):
    with pytest.raises(InputError, match=message):
        function(*arguments)

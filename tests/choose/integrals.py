"""Problems whose evidence is known, from a closed form or by quadrature.

Each function returns the problem and its log evidence.
"""

import json
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.special import gammaln, logsumexp

import ppe_framework as ppe
from ppe_framework import noise

STORED = json.loads((Path(__file__).parents[1] / "data" / "evidence.json").read_text())
X = np.arange(10.0)
Y = 1 + 2 * X + 0.3 * np.cos(3 * X)
T = np.linspace(0, 10, 30)
SCATTER = np.random.default_rng(3).standard_normal(len(T))
N2, N10 = stats.norm(0, 2), stats.norm(0, 10)
LINE = ppe.formula("a + b*x")
LOG_TWO_PI = np.log(2 * np.pi)


class NormalGamma:
    """The conjugate prior of radiata's coefficients and sigma, plus a `constant`."""

    centre, precisions, shape, rate = np.array([3000, 185]), np.array([0.06, 6]), 3, 2 * 300**2

    def __init__(self, constant=0.0):
        self.constant = constant

    def log_density(self, points):
        tau = points[:, 2] ** -2.0
        squares = (points[:, :2] - self.centre) ** 2 @ self.precisions
        level = self.shape * np.log(self.rate * tau) - self.rate * tau - gammaln(self.shape)
        given = np.log(tau * np.sqrt(self.precisions.prod())) - LOG_TWO_PI - tau * squares / 2
        return level + np.log(2 / points[:, 2]) + given + self.constant

    def sample(self, count, rng):
        sigma = rng.gamma(self.shape, 1 / self.rate, (count, 1)) ** -0.5
        return np.hstack([rng.normal(self.centre, sigma / np.sqrt(self.precisions)), sigma])

    def support(self):
        return [-np.inf, -np.inf, 0], [np.inf] * 3


def cells(distribution, count, low=-np.inf, high=np.inf):
    """The middles of `count` cells of equal prior mass."""
    ends = distribution.cdf([low, high])
    return distribution.ppf(ends[0] + np.ptp(ends) * (np.arange(count) + 0.5) / count)


def grid(*axes):
    return (one.reshape(-1, 1) for one in np.meshgrid(*axes))


def averaged(logs):
    return logsumexp(logs) - np.log(np.size(logs))


def separable(columns, y, sigma, width):
    """The mean over `columns`, each `(k, m)`, with their amplitudes N(0, width) integrated out."""
    design = np.stack(np.broadcast_arrays(*columns), axis=1) * width / sigma
    matrix, pulls = design @ design.swapaxes(1, 2) + np.eye(len(columns)), design @ y / sigma
    fitted = np.vecdot(pulls, np.linalg.solve(matrix, pulls[..., None])[..., 0])
    squares = y @ y / sigma**2 - fitted + np.linalg.slogdet(matrix)[1]
    return averaged(-(squares + len(y) * (LOG_TWO_PI + 2 * np.log(sigma))) / 2)


def line():
    return ppe.Problem(LINE, X, Y, noise=noise.Gaussian(0.3), prior={"a": N2, "b": N2}), -7.88677


def radiata(prior=None, **keywords):
    x, y = map(np.array, STORED["radiata"]["data"].values())
    problem = ppe.Problem(LINE, x - x.mean(), y, prior=prior or NormalGamma(), **keywords)
    return problem, STORED["radiata"]["log_evidence"]


def pima():
    data = dict(STORED["pima"]["data"])
    y, x = data.pop("y"), {name: stats.zscore(column, ddof=1) for name, column in data.items()}
    model = ppe.formula("1/(1 + exp(-(b0 + b1*npreg + b2*glu + b3*bmi + b4*ped)))")
    prior = {f"b{i}": N10 for i in range(5)}
    problem = ppe.Problem(model, x, y, noise=noise.Binomial(1), prior=prior)
    return problem, STORED["pima"]["log_evidence"]


def eight_schools():
    y, sigma = STORED["eight_schools"]["data"].values()
    prior = {"mu": stats.norm(0, 5), "mu.sd": stats.halfcauchy(0, 5)}
    keywords = {"by": range(8), "random": ["mu"], "noise": noise.Gaussian(sigma), "prior": prior}
    problem = ppe.Problem(lambda x, mu: mu + 0 * x, np.zeros(8), y, **keywords)
    return problem, STORED["eight_schools"]["log_evidence"]


def two_modes(centre=1):
    prior, bounds = stats.norm(centre, 2), (-2.05, 3)
    problem = ppe.Problem(
        lambda x, a: a**2 + 0 * x, [0], [4], noise=noise.Gaussian(0.2), prior={"a": prior},
        bounds={"a": bounds},
    )  # fmt: skip
    return problem, averaged(stats.norm.logpdf(4, cells(prior, 20_000, *bounds) ** 2, 0.2))


def truncated_twins():
    return two_modes(0)


def unnormalised_prior():
    return radiata({("a", "b", "noise.sigma"): NormalGamma(7.0)})


def prior_against_the_data():
    problem = ppe.Problem(LINE, X, Y, noise=noise.Gaussian(0.3), prior=stats.norm(0, 0.02))
    return problem, separable([X[None] ** 0, X], Y, 0.3, 0.02)


def _with_level(levels, **keywords):
    exact = averaged([separable([X[None] ** 0, X], Y, level, 2) for level in levels])
    return ppe.Problem(LINE, X, Y, **keywords), exact


def truncated_level():
    prior = {"a": N2, "b": N2, "noise.sigma": stats.cauchy(0, 1)}
    levels = cells(prior["noise.sigma"], 400, 0, 0.4)
    return _with_level(levels, prior=prior, bounds={"noise.sigma": (0, 0.4)})


def bounded_level():
    levels = cells(stats.loguniform(0.01, 10), 400)
    return _with_level(levels, prior={"a": N2, "b": N2}, bounds={"noise.sigma": (0.01, 10)})


def _slope_only(slopes, log_terms, **keywords):
    problem = ppe.Problem(LINE, X, keywords.pop("y", Y), fixed={"a": 1}, **keywords)
    return problem, averaged(log_terms(slopes[:, None]).sum(axis=1))


def _gaussian(slopes):
    return stats.norm.logpdf(Y, 1 + slopes * X, 0.3)


def flat_between_bounds():
    slopes = cells(stats.uniform(1, 1.01), 5000)
    return _slope_only(slopes, _gaussian, noise=noise.Gaussian(0.3), bounds={"b": (1, 2.01)})


def joint_prior_with_one_fixed():
    joint = stats.multivariate_normal([0, 1.5], [[1, 0.4], [0.4, 0.25]])
    slopes = cells(stats.norm(1.9, 0.3), 5000)
    return _slope_only(slopes, _gaussian, noise=noise.Gaussian(0.3), prior=joint)


def remote_corner_of_a_joint_prior():
    joint, bounds = stats.multivariate_normal([0, 0], np.diag([4, 0.25])), {"b": (1.9, None)}
    problem = ppe.Problem(LINE, X, Y, noise=noise.Gaussian(0.3), prior=joint, bounds=bounds)
    slopes = cells(stats.norm(0, 0.5), 2000, 1.9)
    return problem, averaged([separable([X[None] ** 0], Y - b * X, 0.3, 2) for b in slopes])


def hard_edges():
    errors, slopes = stats.uniform(-0.5, 1), cells(N2, 200_000)
    keywords = {"noise": noise.Independent(errors), "prior": {"b": N2}}
    return _slope_only(slopes, lambda b: errors.logpdf(Y - 1 - b * X), **keywords)


def counts():
    y, prior = np.round(Y), stats.gamma(2)
    keywords = {"y": y, "noise": noise.Poisson(), "prior": {"b": prior}}
    return _slope_only(cells(prior, 2000), lambda b: stats.poisson.logpmf(y, 1 + b * X), **keywords)


def errors_in_x():
    def log_terms(slopes):
        return stats.norm.logpdf(Y, 1 + slopes * X, np.hypot(0.3, 0.5 * slopes))

    keywords = {"noise": noise.Gaussian(0.3), "x_noise": noise.Gaussian(0.5), "prior": {"b": N2}}
    return _slope_only(cells(N2, 5000), log_terms, **keywords)


def proportional_noise():
    """With the default prior of its fraction."""
    b, fraction = grid(cells(stats.uniform(1, 2), 300), cells(stats.lognorm(3, 0, 0.1), 300))
    exact = averaged(stats.norm.logpdf(Y, 1 + b * X, fraction * (1 + b * X)).sum(axis=1))
    keywords = {"noise": noise.Proportional(), "prior": {"b": stats.uniform(1, 2)}}
    return ppe.Problem(LINE, X, Y, fixed={"a": 1}, **keywords), exact


def _separable(text, curve, sigma, priors, columns, count=300):
    """The parameters that `priors` leaves out are amplitudes."""
    model, y = ppe.formula(text), curve + sigma * SCATTER
    prior = {name: priors.get(name, N2) for name in model.parameters}
    shapes = grid(*(cells(one, count) for one in priors.values()))
    problem = ppe.Problem(model, T, y, noise=noise.Gaussian(sigma), prior=prior)
    return problem, separable(columns(*shapes), y, sigma, 2)


def two_decays(second=2.0, other_rate=None):
    rate, curve = stats.loguniform(0.03, 10), 2 * np.exp(-0.2 * T) + second * np.exp(-2 * T)
    priors = {"k1": rate, "k2": other_rate or rate}
    text = "A1*exp(-k1*x) + A2*exp(-k2*x)"
    return _separable(text, curve, 0.05, priors, lambda *rates: [np.exp(-k * T) for k in rates])


def one_decay_fitted_by_two():
    return two_decays(0)


def two_decays_with_other_priors():
    return two_decays(2, stats.lognorm(1.5, 0, 0.5))


def peak(height=2.0):
    """Its width may have either sign."""

    def shape(centre, width):
        return [np.exp(-(((T - centre) / width) ** 2))]

    priors = {"c": stats.uniform(0, 10), "w": stats.norm(0.5, 2)}
    return _separable("A*exp(-((x - c)/w)**2)", height * shape(4, 1)[0], 0.2, priors, shape)


def peak_in_pure_noise():
    return peak(0)


def sine_over_many_turns():
    priors = {"w": stats.uniform(-3, 6), "phi": stats.uniform(-10, 23)}
    curve, text = np.sin(1.3 * T + 0.4), "A*sin(w*x + phi)"
    return _separable(text, curve, 0.4, priors, lambda w, phi: [np.sin(w * T + phi)], 400)


def aliases():
    """Three frequencies fit exactly as well, and the phase is in cycles."""
    priors = {"f": stats.uniform(0, 4), "p": stats.uniform(0, 2)}
    curve, text = np.sin(1.3 * T + 0.4), "A*sin(2*pi*(f*x + p))"
    return _separable(text, curve, 0.5, priors, lambda f, p: [np.sin(2 * np.pi * (f * T + p))], 500)


def absorption():
    """The two rates swap, with an amplitude that depends on them."""

    def shape(ka, ke):
        return [ka / (ka - ke) * (np.exp(-ke * T) - np.exp(-ka * T))]

    priors = {"ka": stats.lognorm(1, 0, 1), "ke": stats.lognorm(1, 0, 0.6)}
    text = "F*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))"
    return _separable(text, shape(1.2, 0.3)[0], 0.03, priors, shape)


def four_peaks():
    """24 orders. So far apart, each peak's centre can be integrated on its own."""
    x, places, prior = np.linspace(0, 40, 120), np.array([5, 15, 25, 35]), stats.uniform(0, 40)
    y = np.exp(-((x - places[:, None]) ** 2)).sum(axis=0) + 0.1 * np.cos(7 * x**2)
    problem = ppe.Problem(
        lambda x, A, c: sum(A[i] * np.exp(-((x - c[i]) ** 2)) for i in range(4)), x, y,
        noise=noise.Gaussian(0.1), prior={"A": N2, "c": prior}, start={"A": [1] * 4, "c": places},
    )  # fmt: skip
    empty, offsets = stats.norm.logpdf(y, 0, 0.1).sum(), np.linspace(-1, 1, 401)[:, None]
    each = [separable([np.exp(-((x - c - offsets) ** 2))], y, 0.1, 2) - empty for c in places]
    return problem, empty + sum(each) + 4 * np.log(2.005 / 40) + np.log(24)


PUBLISHED = line, radiata, pima, eight_schools, two_modes
CONSTANTS = (
    truncated_twins, unnormalised_prior, prior_against_the_data, truncated_level, bounded_level,
    flat_between_bounds, joint_prior_with_one_fixed, remote_corner_of_a_joint_prior, hard_edges,
    counts, errors_in_x, proportional_noise,
)  # fmt: skip
TWINS = (
    two_decays, two_decays_with_other_priors, peak, sine_over_many_turns, aliases, absorption,
    four_peaks,
)  # fmt: skip
DIFFUSE = one_decay_fitted_by_two, peak_in_pure_noise

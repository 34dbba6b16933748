"""The core's own noise models, priors, models and search, offered by name like anyone's."""

from ppe_framework.base.descriptors import Descriptor, hookimpl

OFFERS = (
    ("noise", "gaussian", "noise:Gaussian", "Independent Gaussian noise, known or estimated"),
    ("noise", "block_gaussian", "noise:BlockGaussian", "A covariance matrix per observation"),
    ("noise", "correlated_gaussian", "noise:CorrelatedGaussian", "One covariance matrix over y"),
    ("noise", "independent", "noise:Independent", "Any univariate scipy.stats distribution"),
    ("noise", "poisson", "noise:Poisson", "Counts whose mean is the model"),
    ("noise", "proportional", "noise:Proportional", "Gaussian, in proportion to the model"),
    ("noise", "power_law", "noise:PowerLaw", "Gaussian, as a power of the model"),
    ("noise", "log_normal", "noise:LogNormal", "Gaussian in the logarithm"),
    ("noise", "gamma", "noise:Gamma", "Positive and skewed, with the model as its mean"),
    ("noise", "student_t", "noise:StudentT", "Heavy tails, for outliers"),
    ("noise", "binomial", "noise:Binomial", "Successes, whose probability is the model"),
    ("noise", "negative_binomial", "noise:NegativeBinomial", "Counts with extra scatter"),
    ("noise", "ar1", "noise:AR1", "Gaussian, and correlated with its neighbours"),
    ("noise", "gaussian_process", "noise:GaussianProcess", "Correlated along x, by a kernel"),
    ("noise", "sum", "noise.sums:Sum", "Two Gaussian noises that add: first + second"),
    ("noise", "censored", "noise:Censored", "Another noise, with values beyond a limit"),
    ("noise", "systematic", "noise:Systematic", "Gaussian, with a common offset and gain"),
    ("noise", "custom", "noise:Custom", "A function that returns a scipy.stats distribution"),
    ("prior", "norm", "config.priors:norm", "Normal: mean loc, standard deviation scale"),
    ("prior", "halfnorm", "config.priors:halfnorm", "The half of a normal above loc"),
    ("prior", "lognorm", "config.priors:lognorm", "Log-normal: median scale, log's deviation s"),
    ("prior", "uniform", "config.priors:uniform", "Uniform from loc to loc + scale"),
    ("prior", "loguniform", "config.priors:loguniform", "Uniform in the logarithm, from a to b"),
    ("search", "multistart", "optimise.search:Multistart", "Descents from many likely starts"),
    ("model", "formula", "models.formulas:formula", "A model written as text"),
)


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(name=name, kind=kind, summary=summary, api=1, target=f"ppe_framework.{target}")
        for kind, name, target, summary in OFFERS
    ]

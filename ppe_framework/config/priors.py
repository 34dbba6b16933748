"""The everyday priors, as plugins. Each is scipy.stats' distribution of the same name."""

from typing import Any

from ppe_framework.base.errors import InputError, suggestion


def norm(loc: Any = 0, scale: Any = 1) -> Any:
    return frozen("norm", loc, scale)


def halfnorm(loc: Any = 0, scale: Any = 1) -> Any:
    return frozen("halfnorm", loc, scale)


def lognorm(s: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return frozen("lognorm", s, loc, scale)


def uniform(loc: Any = 0, scale: Any = 1) -> Any:
    return frozen("uniform", loc, scale)


def loguniform(a: Any, b: Any) -> Any:
    return frozen("loguniform", a, b)


def frozen(name: str, /, *arguments: Any, **keywords: Any) -> Any:
    """Any continuous distribution of scipy.stats, with its parameters."""
    import scipy.stats

    names = family_names()
    if name not in names:
        raise InputError(f"There is no continuous distribution {name!r}. {suggestion(name, names)}")
    family = getattr(scipy.stats, name)
    try:
        distribution = family(*arguments, **keywords)
        distribution.rvs(random_state=0)  # SciPy looks at the parameters only when it must
    except (TypeError, ValueError) as error:
        shapes = getattr(family, "shapes", None)
        usage = f"{name}({f'{shapes}, ' if shapes else ''}loc=0, scale=1), with a positive scale"
        reason = f"SciPy's form is {usage}." if hasattr(family, "shapes") else error
        raise InputError(f"The parameters of {name} are not valid. {reason}") from error
    return distribution


def family_names() -> list[str]:
    import scipy.stats

    members = vars(scipy.stats).items()
    univariate = [name for name, one in members if isinstance(one, scipy.stats.rv_continuous)]
    return ["multivariate_normal", "multivariate_t", *univariate]

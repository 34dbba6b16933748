import pytest
import scipy.stats as st
from hypothesis import given
from hypothesis import strategies as some

import ppe_framework as ppe
from ppe_framework.config.calls import Column, read_call, read_distribution


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lognorm(1, scale=0.3)", st.lognorm(1, scale=0.3)),
        ("scipy.stats.norm(-1, 2)", st.norm(-1, 2)),
        (" st.uniform(loc=2, scale=5) ", st.uniform(2, 5)),
        ("halfnorm", st.halfnorm()),
        ("ppe-framework:loguniform(1e-3, 10)", st.loguniform(1e-3, 10)),
        ("gamma(2, scale=3)", st.gamma(2, scale=3)),
        ("truncnorm(-inf, 1)", st.truncnorm(-float("inf"), 1)),
    ],
)
def test_text_means_what_it_means_in_scipy(text, expected):
    assert read_distribution(text).ppf([0.1, 0.9]).tolist() == expected.ppf([0.1, 0.9]).tolist()


def test_a_prior_by_name():
    assert ppe.create("prior", "lognorm", s=1, scale=0.3).median() == pytest.approx(0.3)


def test_a_noise_model_takes_columns_and_distributions():
    options = read_call("noise", "gaussian(err, rescale=true)").options
    assert options == {"sigma": Column("err"), "rescale": True}
    assert read_call("noise", "independent(t(4))").options["dists"].var() == 2


@given(
    some.sampled_from(["norm", "gamma", "poisson", "multivariate_normal", "exit", ""]),
    some.lists(some.sampled_from([*"()[]{},.*-=01s'", "scale=", "inf", "norm", "1j", "None"])),
)
def test_any_text_is_a_distribution_or_an_input_error(name, pieces):
    try:
        assert hasattr(read_distribution(f"{name}({''.join(pieces)})"), "logpdf")
    except ppe.InputError as error:
        assert str(error)

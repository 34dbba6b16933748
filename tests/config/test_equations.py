import numpy as np
import pytest

from ppe_framework import InputError
from ppe_framework.config.equations import read_equations


def test_terms_may_have_names_in_any_order():
    model = read_equations("dA/dt = -v; v = d*A; d = k1 + k2; B' = v; A(0) = 2; B(0) = 0; y = v/d")
    assert [*model.parameters] == ["k1", "k2"]
    assert model(1.0, k1=0.3, k2=0.2) == pytest.approx(2 * np.exp(-0.5))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("U = A", "write 'y = A'"),
        ("A = 3", "A already has"),
        ("k = 1; k = 2", "meaning of k twice"),
        ("k = m; m = k", "k needs m|m needs k"),
        ("y = A; y[a] = A", "every y a label"),
        ("when A > 1: A", "give a name its value"),
    ],
)
def test_a_term_that_makes_no_sense(more, message):
    with pytest.raises(InputError, match=message):
        read_equations(f"dA/dt = -k*A; A(0) = 1; {more}")

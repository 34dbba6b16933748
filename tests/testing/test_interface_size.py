"""The interface for plugins is small, and the manual covers all of it."""

import re

import numpy as np
import pytest

import ppe_framework as ppe
from ppe_framework import plugin
from ppe_framework.base.descriptors import KINDS
from ppe_framework.noise import Noise
from tests.manual import ROOT

PAGE = (ROOT / "docs" / "plugin-interface.md").read_text(encoding="utf-8")
NOISE_MEMBERS = [name for name in vars(Noise) if not name.startswith("_")]


def test_it_has_at_most_forty_names():
    assert {name for name in vars(plugin) if not name.startswith("_")} == {*plugin.__all__}
    assert len(plugin.__all__) <= 40


@pytest.mark.parametrize("names", [plugin.__all__, NOISE_MEMBERS, KINDS])
def test_the_manual_names_each(names):
    assert not [name for name in names if not re.search(f"`{name}[`(]", PAGE)]


def test_a_noise_may_call_its_own_attribute_scale():
    class Wide(ppe.noise.NormalNoise):
        scale = 2.0

        def bind(self, observations):
            return self

        def variance(self, predicted):
            return self.scale**2 + 0 * predicted

    y = np.array([1.0, 4, 2, 5])
    result = ppe.estimate(ppe.Problem(lambda x, c: c + 0 * x, y, y, noise=Wide()), "ml")
    assert (result.best["c"], result.std["c"]) == pytest.approx((3, 1), rel=1e-4)

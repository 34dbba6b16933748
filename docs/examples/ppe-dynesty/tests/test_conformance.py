from ppe_framework.testing import parametrize_with_checks


@parametrize_with_checks(["dynesty"])
def test_conformance(estimator, check):
    check(estimator)

"""Run an estimator on a problem, with the services of the layers below."""

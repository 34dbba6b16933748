"""The numerics that every estimator shares."""

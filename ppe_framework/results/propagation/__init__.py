"""`predict` and `derive`, with their budgets. See docs/algorithms/propagation.md."""

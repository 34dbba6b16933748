"""The algorithms that single fits, batches, groups and guesses share. They know no model."""

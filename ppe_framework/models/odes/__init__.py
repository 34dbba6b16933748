"""Differential equations as models. See docs/odes.md."""

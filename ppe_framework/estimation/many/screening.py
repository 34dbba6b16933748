"""The sets that need no fit to show that they have no answer."""

import numpy as np

from ppe_framework.base.types import Array
from ppe_framework.estimation.many.blocks import Block

EMPTY = "no data: every value is NaN or masked"
NOT_FINITE = "y has NaN or infinite values. Mask them to fit the rest"
CONSTANT = "blank or saturated: every value is the same"
CLIPPED = "saturated: values are cut off at a limit. Mask them to fit the rest"
BLANK = "blank: it only drifts, by under 2% of what other sets vary"
NO_SIGNAL = "no signal: the model explains no more than it would of noise"
FEWEST_CONSTANT = 4  # fewer values may be equal by chance


def screened(block: Block) -> Array:
    """For each set its cause, or ""."""
    y, masked = np.ma.getdata(block.y).reshape(len(block), -1), block.masked
    counts = np.full(len(y), y.shape[1])
    if masked is not None:
        masked = masked.reshape(y.shape)
        y = np.where(masked, y[np.arange(len(y)), masked.argmin(axis=1), None], y)
        counts -= masked.sum(axis=1)
    causes = np.full(len(y), "", dtype=object)
    maybe = np.flatnonzero((y[:, 0] == y[:, -1]) & (counts >= FEWEST_CONSTANT))
    causes[maybe[(y[maybe] == y[maybe, :1]).all(axis=1)]] = CONSTANT
    if y.dtype.kind in "fc":
        maybe = np.flatnonzero(~np.isfinite(y @ np.ones(y.shape[1], y.dtype)))
        causes[maybe[~np.isfinite(y[maybe]).all(axis=1)]] = NOT_FINITE
        causes[maybe[np.isnan(y[maybe]).all(axis=1)]] = EMPTY
    causes[counts == 0] = EMPTY
    return causes


def smoothest(block: Block) -> Array:
    """The sets in the order of how little their neighbouring values differ, against their range."""
    y = np.ma.array(block.y).astype(complex).swapaxes(1, -1).reshape(len(block), -1)
    roughness = (abs(np.ma.diff(y)) ** 2).mean(axis=1) / y.var(axis=1)
    return np.argsort(np.ma.filled(roughness, np.inf), kind="stable")

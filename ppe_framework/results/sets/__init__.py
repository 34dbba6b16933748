"""An answer for each of many data sets."""

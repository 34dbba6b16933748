"""Results as NetCDF files. docs/results.md specifies the format."""

"""Results for ArviZ, and as NetCDF files. docs/results.md specifies the format."""

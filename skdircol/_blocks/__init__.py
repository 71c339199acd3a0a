"""Passes over rows, a block at a time: groups, sketches, neighbours, Dask and memory limits."""

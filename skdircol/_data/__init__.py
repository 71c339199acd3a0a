"""Reading input: matrices, labels and seeds, blocks of rows, Dask, and memory limits."""

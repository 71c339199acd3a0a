"""Labelled rows: their moments, the classifiers and the collapse scorer."""

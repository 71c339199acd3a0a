"""Labelled rows: the moments of their classes, and how far the classes have collapsed."""

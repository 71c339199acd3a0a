"""Kernel ridge regression onto the classes: exact, on landmarks, or on prototypes."""

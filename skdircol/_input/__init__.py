"""Validation: from what users pass to what the passes read."""

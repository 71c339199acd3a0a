"""From the scores of left-out training rows to probabilities and prediction sets."""

"""The classifiers: their scores, probabilities and prediction sets."""

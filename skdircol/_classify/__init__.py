"""The classifiers: their scores, probabilities and label sets."""

"""The classifiers: their scores, probabilities, label sets, certificates and abstention."""

"""Reading what users pass: matrices, containers, labels, arguments and seeds."""

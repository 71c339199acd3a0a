"""From moments to components: the solvers, the search that "auto" runs, and the scaling."""

"""Which rows are not independent: copies, tight clusters and the groups that users give."""

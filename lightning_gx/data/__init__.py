"""DataModules, and the tables, labels, splits, cache and downloads that they share."""

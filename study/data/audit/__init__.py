"""Finds duplicates, leaks and shortcuts, and the groups that a split must keep together."""

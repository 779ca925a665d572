"""Boosted trees that all tasks share."""

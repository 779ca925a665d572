"""Gradient boosting of regression trees, on a bounded sample of rows."""

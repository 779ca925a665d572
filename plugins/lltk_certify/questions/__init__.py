"""Certify many questions about one pool of rows, side by side."""

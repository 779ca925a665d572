"""Visits that predict each row and then learn its label, and what can be read from them."""

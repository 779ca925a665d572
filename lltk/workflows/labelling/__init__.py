"""Certify a table over several sittings, with a person answering the requests."""

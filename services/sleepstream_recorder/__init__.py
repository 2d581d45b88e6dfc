"""Keeps events and results in SQL."""

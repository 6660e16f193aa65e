"""Metrics, intervals and rating sheets."""

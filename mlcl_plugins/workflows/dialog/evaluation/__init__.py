"""Metrics, reports and rating sheets."""

"""Measuring runs, choosing a setting, and the report."""

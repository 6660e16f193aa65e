"""Metrics, intervals and raters' agreement."""

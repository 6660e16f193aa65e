"""Fitting calibrators, and scoring responses with them."""

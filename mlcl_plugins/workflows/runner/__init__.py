"""Runs the steps of a recipe in RUN: the lock, fingerprints, resuming and logs."""

"""Whole jobs on files, which the commands and the Python interface both call."""

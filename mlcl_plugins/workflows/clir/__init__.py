"""Retrieval jobs: translate, prepare, search, export and report."""

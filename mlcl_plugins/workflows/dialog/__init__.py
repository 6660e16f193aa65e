"""Dialogue jobs: prepare, weigh, respond, score, compare and report."""

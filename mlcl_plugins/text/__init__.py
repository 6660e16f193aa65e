"""Tokenisers and analysers, for both halves."""

"""Stored token scores, from rollouts, from a language model, or as baselines."""

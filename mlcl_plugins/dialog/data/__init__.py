"""Pairs, splits, tokens, keywords and word vectors."""

"""Answering queries with a trained generator."""

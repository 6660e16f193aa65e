"""Translating a folder of queries, and looking into a translator's input and output."""

"""Decoders' lists, lattices, hypergraphs and weights."""

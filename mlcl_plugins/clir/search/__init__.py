"""Collections, the index, runs, measures and other engines."""

"""A tuned model in front of a search box: bundles, typed queries, hits and engines."""

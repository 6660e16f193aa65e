"""Searching with a result: bundles, prepared data, exports and the Python retriever."""

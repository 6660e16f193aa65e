"""The proxy, the losses, pair features, the grown lexicon and weighted queries."""

"""A pretrained causal language model as a response generator."""

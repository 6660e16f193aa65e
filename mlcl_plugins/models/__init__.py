"""fairseq models. Their registered names and flags are public, their classes private."""

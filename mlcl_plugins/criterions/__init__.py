"""fairseq criteria. Their registered names and flags are public, their classes private."""

"""Translation from any mix of sources: parallel text, dictionaries, an encoder, candidates."""

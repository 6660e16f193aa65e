"""Cross-language retrieval: the maths and the data, free of fairseq. Private."""

"""Dialogue: the maths and the data, free of fairseq. Private."""

RERANK_WEIGHT = 3.0  # of the calibrator's score, beside a mean log-probability
CONTRAST_TEMPERATURE, PAIR_CONTRAST = 1.5, 0.5  # the recipes' loss

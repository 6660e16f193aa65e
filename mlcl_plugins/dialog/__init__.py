"""Dialogue: the maths and the data, free of fairseq. Private."""

RERANK_WEIGHT = 3.0  # of the calibrator's score, beside a mean log-probability
CONTRAST_TEMPERATURE, PAIR_CONTRAST = 1.5, 0.5
# The recipes' losses, as options of fairseq-train.
LSTM_LOSS = (
    f"--token-weights contrast --contrast-temperature {CONTRAST_TEMPERATURE} "
    f"--pair-contrast {PAIR_CONTRAST}"
)
# Those of a pretrained model: for a log whose answers seldom copy, and for one whose answers do.
_PRETRAINED = "--token-weights contrast --contrast-temperature 0.9"
CHAT_LOSS = f"{_PRETRAINED} --pair-contrast 0.75 --echo-weight 16"
TASK_LOSS = f"{_PRETRAINED} --pair-contrast 2"

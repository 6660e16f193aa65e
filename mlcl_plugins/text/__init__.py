"""Reading, writing and tokenising, for both halves. Private."""

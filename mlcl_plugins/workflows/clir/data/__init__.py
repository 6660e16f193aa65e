"""From a collection to data for tuning: queries, their labels, and the prepared folder."""

"""The scorers of response quality, their losses, levels and teachers."""

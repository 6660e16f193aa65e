"""The restartable steps of recipes."""

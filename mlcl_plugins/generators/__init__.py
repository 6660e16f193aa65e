"""Generators that the tasks build. Private."""

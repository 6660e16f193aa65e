"""The packed forest and its dynamic programme."""

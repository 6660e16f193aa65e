"""The dialogue reports. Private."""

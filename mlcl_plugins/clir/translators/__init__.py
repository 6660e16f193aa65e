"""The embedded translator, its lexicons, and neural translators."""

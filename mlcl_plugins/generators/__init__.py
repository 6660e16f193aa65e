"""What a task's `build_generator` returns."""

"""Writes a run's results in a form that is small and plain enough for git."""

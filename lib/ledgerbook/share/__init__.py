"""Moves results between machines and people, as archives and as snapshots. Private."""

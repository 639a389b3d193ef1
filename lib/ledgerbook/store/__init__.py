"""Stored work, and the workers and devices that make it."""

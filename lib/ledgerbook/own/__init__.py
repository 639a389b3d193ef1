"""Reads the user's own labelled texts, and hands them on to the studies."""

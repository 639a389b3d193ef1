"""A project on disk: its suite, its runs, and what their results depend on."""

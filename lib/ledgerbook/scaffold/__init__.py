"""The commands that write a project's own files: init, add, strip and upgrade. Private."""

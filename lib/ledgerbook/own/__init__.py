"""The user's own labelled texts, and the projects that `init` writes."""

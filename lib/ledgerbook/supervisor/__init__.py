"""The process that sees which paths a kernel and all its children use. Private."""

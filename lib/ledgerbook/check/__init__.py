"""The `check` command: the ledger against its evidence, and the files against the ledger."""

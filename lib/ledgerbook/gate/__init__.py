"""The gate that everything passes which leaves the machine. docs/safety.md gives its rules."""

"""Which of a code cell's outputs Quarto is given, and with which options."""

"""Markdown as an author writes it, on its way to Markdown as Quarto reads it."""

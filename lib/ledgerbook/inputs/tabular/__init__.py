"""The one reader of the tables and text files that people save. Private."""

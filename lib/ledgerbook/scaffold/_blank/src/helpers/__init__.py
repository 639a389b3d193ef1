"""Code that notebooks share. Any of them can import it, here and on Kaggle."""

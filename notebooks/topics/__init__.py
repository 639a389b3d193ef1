"""The topic study: corpora, dense networks and their training."""

"""The EEG study: its recordings, feature stores, networks and folds."""

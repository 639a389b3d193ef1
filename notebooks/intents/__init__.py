"""The intent study: its texts, models, sealed bundles and evidence."""

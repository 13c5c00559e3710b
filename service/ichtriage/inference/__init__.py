"""Model bundles, their inputs, and the verdict on a study. No database, no network."""

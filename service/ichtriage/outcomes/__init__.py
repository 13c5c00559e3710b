"""Statistics of how well triage works."""

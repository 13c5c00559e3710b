"""Delivers the alerts that the worklist has queued."""

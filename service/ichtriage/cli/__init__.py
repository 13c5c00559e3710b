"""The `ichtriage` command."""

"""Tables, priority rules and audit: the one owner of state changes."""

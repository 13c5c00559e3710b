"""The C-STORE listener and the spool."""

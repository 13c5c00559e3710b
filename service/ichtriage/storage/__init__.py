"""What the processes share besides the database: the spool, and the wake-up."""

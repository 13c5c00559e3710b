"""When to score: the worker, its sweep and its job."""

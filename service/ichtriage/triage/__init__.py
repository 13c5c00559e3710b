"""When to score: leases, the job, the sweep and the wake-up."""

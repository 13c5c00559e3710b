"""Real servers, peers and studies, for the tests and the benchmarks."""

"""Benchmarks. Each gives ratios within one run, on the test rig's throwaway home and scripted model."""

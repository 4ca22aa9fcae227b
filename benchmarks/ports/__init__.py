"""Hand ports of the workloads, a module for each rival."""

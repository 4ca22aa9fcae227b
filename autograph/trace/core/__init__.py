"""The state of a trace, its symbolic values, and the means to add a node."""

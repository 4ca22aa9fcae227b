"""Runs a converted function on symbolic values and records a graph.

Tracing leaves no mark on the program's own objects, so it can visit both sides of a branch, go
round a loop again, and start over when it learns that an earlier choice was wrong.
"""

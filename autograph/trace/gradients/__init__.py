"""Gradients in a trace. The function is traced where it is called, and its nodes are reversed."""

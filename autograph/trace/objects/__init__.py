"""The program's objects in a trace: outside ones, local ones, and those that Python holds."""

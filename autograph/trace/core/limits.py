"""The caps past which a function is refused. The manual lists them."""

MAX_NODES = 200_000
MAX_UNROLLED_TRIPS = 20_000
MAX_CALLS = 50_000
MAX_CALL_DEPTH = 200
MAX_RESTARTS = 500
MAX_TRACES = 512

"""Keeps the tests away from the user's cache and makes property tests repeatable."""

import os
import signal
import tempfile

from hypothesis import HealthCheck, settings

_cache = tempfile.TemporaryDirectory(prefix="autograph-tests-")
os.environ["AUTOGRAPH_CACHE_DIR"] = _cache.name

# A shell starts a background job with Ctrl-C ignored, and the tests of it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

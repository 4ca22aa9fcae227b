"""Keeps the tests away from the user's cache and makes property tests repeatable."""

import os
import tempfile

from hypothesis import HealthCheck, settings

_cache = tempfile.TemporaryDirectory(prefix="autograph-tests-")
os.environ["AUTOGRAPH_CACHE_DIR"] = _cache.name

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

"""The same examples on every run. `EXAMPLES=5000 pytest tests/properties` searches further, and at random."""

import os

from hypothesis import HealthCheck, settings

_asked = os.environ.get("EXAMPLES")
settings.register_profile(
    "asynccrawl",
    max_examples=int(_asked or 100),
    derandomize=not _asked,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("asynccrawl")

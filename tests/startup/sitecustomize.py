"""Python runs this first in every process that a test starts. Those are many and brief."""

import atexit
import gc
import os
import sys

import loopback_only  # noqa: F401

# Searching for garbage while they import, and again when they exit, takes a fifth of their time.
gc.set_threshold(200_000)
atexit.register(gc.freeze)

# No test needs jsonschema's parser of addresses, a kernel's debugger or pydantic's plug-ins.
sys.modules["rfc3987_syntax"] = sys.modules["debugpy"] = None
os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"

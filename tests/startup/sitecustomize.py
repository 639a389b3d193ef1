"""Python runs this first in every process that a test starts.

Those processes are many and brief. Searching for garbage while they import, and again when they
exit, would take a fifth of their time.
"""

import atexit
import gc
import sys

gc.set_threshold(200_000)
atexit.register(gc.freeze)
# What `importing.skip_address_parser` does for our commands, for pytest and papermill too.
sys.modules["rfc3987_syntax"] = None

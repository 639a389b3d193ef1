"""Python runs this first in every process that a test starts.

Those processes are many and brief. Searching for garbage while they import, and again when they
exit, would take a fifth of their time.
"""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)

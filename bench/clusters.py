"""What the rows of a cluster share."""

import contextlib
import functools
import os

from harness.bucket import WEED
from harness.cluster import Services
from rig import Rig, Unavailable


@functools.cache
def services_of(rig: Rig) -> Services:
    if os.geteuid() or not WEED.exists():
        raise Unavailable("needs root, and the PostgreSQL and SeaweedFS of tools/test --slow")
    return rig.enter_context(contextlib.closing(Services()))

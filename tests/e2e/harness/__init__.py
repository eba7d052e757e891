"""What the end-to-end tests share: real servers, clients for them, and namespaces to run in."""

from .api import Api, ApiError, Attachment, Outcome, collect, read_events
from .disk import why_not
from .namespace import Namespace
from .processes import Process
from .server import Server
from .settings import ACCEL, BERTH, BUILD, PREPARED, REPOSITORY, VMM, scaled, wait_until

__all__ = [
    "ACCEL",
    "BERTH",
    "BUILD",
    "PREPARED",
    "REPOSITORY",
    "VMM",
    "Api",
    "ApiError",
    "Attachment",
    "Namespace",
    "Outcome",
    "Process",
    "Server",
    "collect",
    "read_events",
    "scaled",
    "wait_until",
    "why_not",
]

"""Which faults are worth another try, and how the others read in the dashboard."""

import errno
from typing import Any

from prefect.client.schemas.objects import State
from prefect.states import Failed

from pipeline.errors import LittermapError, explain_os_error

EXPLAINED = (LittermapError, OSError)
_PASSING = {
    errno.EAGAIN,
    errno.EBUSY,
    errno.EHOSTDOWN,
    errno.EHOSTUNREACH,
    errno.EIO,
    errno.ENETDOWN,
    errno.ENETUNREACH,
    errno.ESTALE,
}


def is_passing(error: object) -> bool:
    """Networks and shared disks recover. Bad input, a full disk and a bug do not."""
    if isinstance(error, ConnectionError | TimeoutError):
        return True
    return isinstance(error, OSError) and error.errno in _PASSING


def explained(error: Exception) -> str:
    if isinstance(error, OSError):
        return explain_os_error(error)
    return str(error) if isinstance(error, LittermapError) else repr(error)


def failure(error: Exception) -> State[Any]:
    return Failed(message=explained(error), data=error)

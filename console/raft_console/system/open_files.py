"""This process's limit on open file descriptors."""

import functools
import sys
from collections.abc import Callable

# macOS reports an unlimited hard limit, but rejects a soft limit above OPEN_MAX.
_MAX_OPEN_FILES = 10_240 if sys.platform == "darwin" else 1_048_576

if sys.platform == "win32":

    def raise_open_file_limit() -> int:
        """Return a nominal limit: Windows has no such limit on sockets."""
        return _MAX_OPEN_FILES

    def get_limit_restorer() -> Callable[[], None] | None:
        return None

else:
    import resource

    _INHERITED_LIMITS = resource.getrlimit(resource.RLIMIT_NOFILE)

    def raise_open_file_limit() -> int:
        """Raise the soft limit as far as the hard limit allows, and return the new soft limit."""
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft_limit == resource.RLIM_INFINITY:
            return _MAX_OPEN_FILES
        is_unlimited = hard_limit == resource.RLIM_INFINITY
        available = _MAX_OPEN_FILES if is_unlimited else min(hard_limit, _MAX_OPEN_FILES)
        new_limit = max(soft_limit, available)
        resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))
        return new_limit

    def get_limit_restorer() -> Callable[[], None] | None:
        """Return a `preexec_fn` that gives a child the inherited limit, or None if that is unchanged.

        It is one system call and takes no lock, so it is safe after a fork in a process with threads.
        """
        if resource.getrlimit(resource.RLIMIT_NOFILE) == _INHERITED_LIMITS:
            return None
        return functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, _INHERITED_LIMITS)

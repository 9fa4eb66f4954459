"""What users are told about their input: the error that stops a command, and remarks that do not."""

import errno
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UqdetError(Exception):
    """Bad input. The message says what is wrong, where, and what to do."""


@contextmanager
def exit_on_bad_input() -> Iterator[None]:
    """Turn bad input, a file that cannot be used or a lack of memory into one line on stderr and status 2."""
    try:
        yield
    except (UqdetError, OSError) as error:
        message = " ".join(str(error).splitlines())
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            message += ". Free some disk space and run the command again."
        print(f"error: {message}", file=sys.stderr)
        raise SystemExit(2) from None
    except MemoryError:
        print("error: out of memory. Check the sizes that you gave, or free some memory.", file=sys.stderr)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None


def log_remarks(remarks: Iterable[str]) -> None:
    """Log each distinct remark once, as a warning of the `uqdet` logger."""
    for remark in dict.fromkeys(remarks):
        logging.getLogger("uqdet").warning("warning: %s", remark)


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")

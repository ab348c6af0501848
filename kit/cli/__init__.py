"""The `kit` command."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from kit.base.errors import KitError
from kit.base.figures import printable
from kit.cli.arguments import parse
from kit.model import frontend


def main(words: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        # A user's text may have characters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, options = parse(list(sys.argv[1:] if words is None else words))
        # Imported late, so that help and mistakes in the arguments answer at once.
        gc.disable()
        from kit.base import places
        from kit.base.files import naming_a_full_disk
        from kit.cli import commands

        # The modules last as long as the command, so collecting among them would only delay its start and end.
        gc.freeze()
        gc.enable()

        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        with frontend.using(frontend.Frontend("command", tuple(options))), naming_a_full_disk(*places.in_use()):
            return int(getattr(commands, command)(**options))
    except KitError as error:
        print(f"kit: {printable(str(error))}", file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt as stop:
        print(f"kit: {str(stop) or 'Stopped.'}", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(f"kit: {error}", file=sys.stderr)
        return 3
    except Exception:
        # Python's own status for this is 1, which a CI gate would read as a regression.
        sys.excepthook(*sys.exc_info())
        return 3

"""The `greywatch` command."""

import gc
import sys


def main() -> None:
    gc.disable()  # until a command starts: loading the parser makes many objects and no garbage
    try:
        from greywatch.cli.commands import run  # here, so that Ctrl-C is as quiet while it loads

        run()
    except KeyboardInterrupt:
        sys.exit(130)

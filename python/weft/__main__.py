"""The `weft` command, which is a program in this package's folder."""

import os
import signal
import sys

from weft import _library


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which would be inherited
    os.execv(_library.COMMAND, ["weft", *sys.argv[1:]])


if __name__ == "__main__":
    main()

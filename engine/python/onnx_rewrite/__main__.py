"""The `rewrite` command: this process becomes the program that the package holds."""

import os
import signal
import sys

from ._library import FOLDER, choose_z3


def main() -> None:
    choose_z3()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execv(os.path.join(FOLDER, "rewrite"), ["rewrite", *sys.argv[1:]])


if __name__ == "__main__":
    main()

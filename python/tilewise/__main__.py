"""The `tilewise` command, which is an executable inside this package."""

import os
import signal
import sys
from pathlib import Path

from tilewise import _core


def main() -> None:
    # Python ignores these two, and an ignored signal stays so in the program that replaces it.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.setdefault("TILEWISE_PYTHON", sys.executable)
    os.execv(Path(_core.__file__).with_name("tilewise"), ["tilewise", *sys.argv[1:]])


if __name__ == "__main__":
    main()

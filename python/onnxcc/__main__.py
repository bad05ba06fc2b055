"""The `onnxcc` command."""

import os
import signal
import sys

from onnxcc._command import executable


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a new program would inherit that.
    os.execv(executable(), ["onnxcc", *sys.argv[1:]])


if __name__ == "__main__":
    main()

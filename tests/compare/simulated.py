#!/usr/bin/env python3
"""Hold the simulated gc200 against onnxruntime, on the exported models and the corpus of graphs."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from models import GRAPHS, check, run_tool

# onnxruntime has a kernel for this graph's custom op, and nothing here says what the op means.
LEFT_OUT = {"custom_op_between_no_ops.onnxtxt"}


def main() -> int:
    graphs = [str(path) for path in sorted(Path(GRAPHS).iterdir()) if path.name not in LEFT_OUT]
    with tempfile.TemporaryDirectory(prefix="models-") as filled:
        if (filling := run_tool("fill_models.py", filled)).returncode:
            sys.exit(filling.stdout)
        with ThreadPoolExecutor(2) as pool:
            return int(not all(list(pool.map(check, [["--run", filled], ["--run", *graphs]]))))


if __name__ == "__main__":
    sys.exit(main())

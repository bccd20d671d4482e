#!/usr/bin/env python3
"""Hold rewritten and simulated models against onnxruntime, through check_rewrite.py."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

TINY_BERT = "examples/tiny_bert.onnx"
GRAPHS = "tests/graphs/corpus"
DEFAULTS = "tests/graphs/defaults"
DEPLOY = "tests/graphs/deploy"
ALIASING = "tests/graphs/aliasing"


def run_tool(name: str, *words: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, f"tests/support/{name}", *words]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          check=False)


def check(words: list[str]) -> bool:
    done = run_tool("check_rewrite.py", "--rewrite", os.environ.get("REWRITE", "./rewrite"), *words)
    print(f"{' '.join(words)}: {done.stdout.strip()}", flush=True)
    return done.returncode == 0


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="models-") as filled:
        if (filling := run_tool("fill_models.py", filled)).returncode:
            sys.exit(filling.stdout)
        jobs = [[filled], [TINY_BERT], ["--run", TINY_BERT], [GRAPHS], [DEFAULTS], [ALIASING],
                ["--run", ALIASING], [DEPLOY]]
        with ThreadPoolExecutor(2) as pool:
            return int(not all(list(pool.map(check, jobs))))


if __name__ == "__main__":
    sys.exit(main())

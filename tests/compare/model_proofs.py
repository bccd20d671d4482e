#!/usr/bin/env python3
"""Proves the rewrite of each small test graph, and then of mutants of each result that is proved.

usage: model_proofs.py [ROUNDS [SEED]]

Exits with 1 if a rewrite is refuted, if too few are proved, or if a mutant is proved whose outputs
are not those of the result.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS / "support"))
from model_mutants import PROGRAM, Tally, prove  # noqa: E402

LEAST_SHARE_PROVED = 0.85


def graphs(work: Path) -> Iterator[Path]:
    """The whole graphs, and the cases that need no options and no rules of their own."""
    yield from sorted(TESTS.glob("graphs/*/*.onnxtxt"))
    for file in sorted(TESTS.glob("graphs/cases/*.cases")):
        for case in re.split(r"^case ", file.read_text(), flags=re.MULTILINE)[1:]:
            name, *lines = case.splitlines()
            if " " in name or any(line.startswith(("rule ", "op ")) for line in lines):
                continue
            opset = next((line[6:] for line in lines if line.startswith("opset ")), "18")
            graph = [line for line in lines if not re.match("opset |=>|has |warns ", line)]
            path = work / f"{file.stem}.{name}.onnxtxt"
            path.write_text(f'<ir_version: 10, opset_import: ["" : {opset}, "ai.graphcore" : 1]>\n'
                            "g " + "\n".join(graph))
            yield path


def main() -> int:
    rounds, seed = (*map(int, sys.argv[1:]), *(1, 0)[len(sys.argv) - 1:])
    verdicts, tally, random = Counter[str](), Tally(), np.random.default_rng(seed)
    with tempfile.TemporaryDirectory(prefix="model-proofs-") as scratch:
        for path in graphs(Path(scratch)):
            result = Path(scratch, f"{path.stem}.onnx")
            if subprocess.run([PROGRAM, path, "-o", result, "--no-db"], capture_output=True,
                              check=False).returncode:
                continue
            verdict = prove(path, result)["proof"]
            verdicts[verdict] += 1
            if verdict == "proved":
                tally.mutate(path, result, rounds, random)
            else:
                print(f"{verdict}: {path.stem}")
    print(f"\nOf {verdicts.total()} rewrites, {verdicts['proved']} are proved.")
    tally.show()
    enough = verdicts["proved"] >= LEAST_SHARE_PROVED * verdicts.total()
    return int(bool(tally.wrong or verdicts["refuted"] or not enough))


if __name__ == "__main__":
    sys.exit(main())

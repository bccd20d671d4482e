#!/usr/bin/env python3
"""Prove whole models equal to their rewrites, and print Markdown tables.

  shared   the models of tests/graphs/models, after `rewrite`, onnxslim and onnxsim
  trained  the trained models, after `rewrite`
  layers   a stack of more and more layers, whose scales fold into their weights
  mutants  small edits of our results for the shared models

Each word is a part; by default all are run. Times are CPU seconds. Exits with 1 on a miss.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper
from onnx.numpy_helper import from_array
from peers import PEERS, TOOLS, header, row

sys.path.insert(0, str(TOOLS))
import trained_models  # noqa: E402
from model_mutants import PROGRAM, Tally, prove  # noqa: E402

PROVED_PEERS = ("onnxslim", "onnxsim")
LEAST_FOR_PEER, LEAST_TRAINED = 8, 9
MOST_SECONDS = {"bert": 10, "smol": 60}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed_proof(model: Path, result: Path) -> tuple[bool, float, str]:
    """Whether it is proved, the seconds, and a cell that says both."""
    start = children_seconds()
    report = prove(model, result)
    seconds = children_seconds() - start
    proved = report.get("proof") == "proved"
    word = report["arithmetic"] if proved else f"`{report.get('proof', 'invalid')}`"
    if report.get("proof") == "unknown":
        word += f" for {report['nodes'] - report['proved_nodes']} of {report['nodes']} nodes"
    return proved, seconds, f"{word}, {seconds:.2f} s"


def by_rewrite(model: Path, work: Path) -> Path:
    result = work / "rewritten.onnx"
    subprocess.run([PROGRAM, model, "-o", result, "--no-db"], check=True, stdout=subprocess.DEVNULL)
    return result


def by_peer(peer: str, model: Path, kept: Path) -> Path:
    result = kept / f"{model.stem}.{peer}.onnx"
    if not result.exists():
        script = f"import sys; source, target = sys.argv[1:]; {PEERS[peer]}"
        subprocess.run([sys.executable, "-c", script, model, result], check=True,
                       capture_output=True)
    return result


def shared(models: list[Path], work: Path, kept: Path) -> bool:
    header("Shared", "rewrite", *PROVED_PEERS)
    passed, counts = True, dict.fromkeys(PROVED_PEERS, 0)
    for model in models:
        proved, seconds, cell = timed_proof(model, by_rewrite(model, work))
        passed &= proved and seconds < MOST_SECONDS.get(model.stem, np.inf)
        theirs = {peer: timed_proof(model, by_peer(peer, model, kept)) for peer in PROVED_PEERS}
        for peer, outcome in theirs.items():
            counts[peer] += outcome[0]
        row(model.stem, cell, *(outcome[2] for outcome in theirs.values()))
    return passed and min(counts.values()) >= LEAST_FOR_PEER


def trained(folder: Path, work: Path) -> bool:
    header("Trained", "rewrite")
    passed, count = True, 0
    for name in trained_models.MODELS:
        model = trained_models.fetch(name, folder)
        proved, seconds, cell = timed_proof(model, by_rewrite(model, work))
        passed &= name not in MOST_SECONDS or (proved and seconds < MOST_SECONDS[name])
        count += proved
        row(name, cell)
    return passed and count >= LEAST_TRAINED


def stack(count: int, width: int = 32) -> onnx.ModelProto:
    """Residual layers with a normalisation, a product, a bias and a scale."""
    random, nodes = np.random.default_rng(0), []
    weights = [from_array(np.array(0.3, np.float32), "c")]
    for i in range(count):
        weights += [from_array(random.standard_normal(shape, np.float32), f"{name}{i}")
                    for name, shape in (("w", (width, width)), ("b", (width,)), ("g", (width,)))]
        steps = [("LayerNormalization", f"x{i} g{i}", "n"), ("MatMul", f"n{i} w{i}", "p"),
                 ("Add", f"p{i} b{i}", "q"), ("Mul", f"q{i} c", "s"), ("Tanh", f"s{i}", "t")]
        nodes += [helper.make_node(op, inputs.split(), [f"{out}{i}"]) for op, inputs, out in steps]
        nodes.append(helper.make_node("Add", [f"x{i}", f"t{i}"], [f"x{i + 1}"]))
    ends = [[helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, ["N", "L", width])]
            for i in (0, count)]
    return helper.make_model(helper.make_graph(nodes, "stack", ends[0], ends[1], weights),
                             opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def layers(work: Path) -> bool:
    header("Layers", "Proof", "Milliseconds for each")
    passed, shares = True, []
    for count in (100, 400, 1600):
        onnx.save(stack(count), model := work / "stack.onnx")
        proved, seconds, cell = timed_proof(model, by_rewrite(model, work))
        passed &= proved
        shares.append(seconds / count)
        row(count, cell, f"{shares[-1] * 1e3:.2f}")
    return passed and shares[-1] < 2 * shares[0]


def mutants(models: list[Path], work: Path, rounds: int) -> bool:
    tally, random = Tally(), np.random.default_rng(0)
    for model in models:
        tally.mutate(model, by_rewrite(model, work), rounds, random)
    tally.show()
    return not tally.wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", metavar="WORD", nargs="*")
    parser.add_argument("--folder", type=Path, default=os.environ.get("MODELS", "build/models"),
                        help="where the trained models are, or are fetched to (default: $MODELS, "
                             "else build/models)")
    parser.add_argument("--keep", metavar="DIR", type=Path,
                        help="keep the peers' results here, and use those that are there")
    parser.add_argument("--rounds", type=int, default=2, help="mutants of each kind for a model")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="proofs-") as scratch:
        work, filled = Path(scratch), Path(scratch, "filled")
        subprocess.run([sys.executable, TOOLS / "fill_models.py", filled], check=True,
                       stdout=subprocess.DEVNULL)
        models, kept = sorted(filled.glob("*.onnx")), args.keep or work
        kept.mkdir(parents=True, exist_ok=True)
        parts = {"shared": lambda: shared(models, work, kept),
                 "trained": lambda: trained(args.folder, work),
                 "layers": lambda: layers(work),
                 "mutants": lambda: mutants(models, work, args.rounds)}
        if unknown := [word for word in args.words if word not in parts]:
            parser.error(f"not a part: {', '.join(unknown)}")
        misses = [name for name in args.words or parts if not parts[name]()]
    if misses:
        print("\nMissed:", ", ".join(misses))
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())

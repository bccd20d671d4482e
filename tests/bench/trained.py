#!/usr/bin/env python3
"""Hold the default rewrite of trained models against the originals, and print Markdown tables.

  values   the outputs have the same shapes, and differ by no more than rounding does
  time     onnxruntime, with its default options and on one thread, is no slower beyond noise
  size     quantising to 4 bits after rewriting gives a file that is at most 1% larger
  fusions  onnxruntime's transformer optimizer fuses no less than it does in onnxslim's result

Each word is a part or a model; by default all are run. Exits with 1 on a miss.
"""

import argparse
import logging
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx.numpy_helper import from_array, to_array
from peers import PEERS, Feed, header, row

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "support"))
import trained_models  # noqa: E402

Outputs = list[np.ndarray]
Row = tuple[bool, list[object]]  # Whether it passes, and its cells.

FEEDS = {"plain": {}, "padded batch": {"batch": 2}, "empty cache": {"past": 0},
         "padded batch, empty cache": {"batch": 2, "past": 0}}
STEPS = {"Floor", "Ceil", "Round", "QuantizeLinear", "DynamicQuantizeLinear"}
# A result is one more sample of rounding, and the largest errors of two samples are not this far
# apart.
MARGIN = 8
# The optimizer's name for the architecture, its heads and its hidden size.
ARCHITECTURES = {"minilm": ("bert", 12, 384), "whisper_encoder": ("bart", 6, 384)}
# A larger fusion counts as the smaller ones that it holds, too.
FUSIONS = {
    "attention": {"Attention", "MultiHeadAttention"},
    "embedding": {"EmbedLayerNormalization"},
    "skip + norm": {"EmbedLayerNormalization", "SkipLayerNormalization"},
    "norm": {"EmbedLayerNormalization", "SkipLayerNormalization", "LayerNormalization"},
    "bias + Gelu": {"BiasGelu", "FastGelu"},
    "Gelu": {"BiasGelu", "FastGelu", "Gelu"},
}


@dataclass
class Subject:
    name: str
    original: Path
    rewritten: Path
    scratch: Path
    seconds: float


def open_session(path: Path, optimised: bool = True) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimised:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def run_feeds(name: str, path: Path, optimised: bool) -> dict[str, Outputs]:
    """The outputs for each of the feeds that this model can tell apart."""
    session, outputs, seen = open_session(path, optimised), {}, []
    for label, arguments in FEEDS.items():
        feed = trained_models.feed(name, session, **arguments)
        if (shapes := [value.shape for value in feed.values()]) not in seen:
            seen.append(shapes)
            outputs[label] = session.run(None, feed)
    return outputs


def nudge_weights(source: Path, target: Path) -> None:
    """Moves each weight to a neighbouring float, which shows what rounding does to this model.

    Weights that flow into a step stay: rounding must not change there at all.
    """
    model, rng = onnx.load(source), np.random.default_rng(0)
    fixed: set[str] = set()
    for node in reversed(model.graph.node):
        if node.op_type in STEPS or (node.op_type != "Shape" and not fixed.isdisjoint(node.output)):
            fixed.update(node.input)
    weights = [(tensor.name, tensor) for tensor in model.graph.initializer]
    weights += [(node.output[0], node.attribute[0].t) for node in model.graph.node
                if node.op_type == "Constant"]
    for name, tensor in weights:
        if name not in fixed and math.prod(tensor.dims) > 8:  # Smaller ones are parameters.
            if (data := to_array(tensor)).dtype.kind == "f":
                towards = data * rng.integers(2, size=data.shape, dtype=np.int8) * 2
                tensor.CopyFrom(from_array(np.nextafter(data, towards), tensor.name))
    onnx.save(model, target)


def distance(wanted: np.ndarray, got: np.ndarray) -> float:
    """The largest difference, as a share of the largest value. Another shape is infinitely far."""
    if (wanted.shape, wanted.dtype) != (got.shape, got.dtype):
        return math.inf
    finite = np.isfinite(wanted)
    a, b = wanted[finite].astype(float), got[finite].astype(float)
    if not np.isfinite(b).all():
        return math.inf
    return float(np.abs(a - b).max(initial=0) / (np.abs(a).max(initial=0) or 1))


def values(subject: Subject, levels: tuple[bool, ...] = (False, True)) -> Iterator[Row]:
    """Rounding is measured on the original: by nudging its weights and, where onnxruntime's own
    optimisations are on, by what those change."""
    name, nudged = subject.name, subject.scratch / "nudged.onnx"
    nudge_weights(subject.original, nudged)
    plain, moved = run_feeds(name, subject.original, False), run_feeds(name, nudged, False)
    for optimised in levels:
        wanted = run_feeds(name, subject.original, True) if optimised else plain
        for label, got in run_feeds(name, subject.rewritten, optimised).items():
            pairs = []
            for i, output in enumerate(wanted[label]):
                samples = [distance(plain[label][i], other) for other in (moved[label][i], output)]
                rounding = max(float(np.finfo(output.dtype).eps), *filter(math.isfinite, samples))
                pairs.append((distance(output, got[i]), rounding))
            error, rounding = max(pairs, key=lambda pair: pair[0] / pair[1])
            same_shapes = [a.shape for a in wanted[label]] == [b.shape for b in got]
            yield error <= MARGIN * rounding, [
                label, "on" if optimised else "off", "same" if same_shapes else "different",
                f"{error:.1e}", f"{rounding:.1e}"]


def interleaved(sessions: list[ort.InferenceSession], feed: Feed, seconds: float,
                least: int) -> np.ndarray:
    """CPU times, with a column for each session and a row for each round, in which all run once."""
    for session in sessions * 2:  # The second run is the first with planned memory.
        session.run(None, feed)
    rounds: list[np.ndarray] = []
    rng, deadline = np.random.default_rng(0), time.process_time() + seconds
    while len(rounds) < least or time.process_time() < deadline:
        rounds.append(np.zeros(len(sessions)))
        for i in rng.permutation(len(sessions)):
            start = time.process_time()
            sessions[i].run(None, feed)
            rounds[-1][i] = time.process_time() - start
    return np.array(rounds)


def standard_error(samples: np.ndarray) -> float:
    """That of the median, which for normal noise is 1.86 median deviations over the root of n."""
    return float(1.86 * np.median(np.abs(samples - np.median(samples))) / math.sqrt(len(samples)))


def timing(subject: Subject) -> Iterator[Row]:
    """Two sessions of one file differ by where their memory lies, so each model gets two. Ours is
    slower if its faster one loses to the original's slower one by three standard errors."""
    sessions = [open_session(path) for path in (subject.original, subject.rewritten) * 2]
    feed = trained_models.feed(subject.name, sessions[0])
    times = interleaved(sessions, feed, subject.seconds, 9)
    ratios = times / times[:, :1]
    _, ours, again, ours_again = np.median(ratios, axis=0)
    error = standard_error(ratios[:, 2])
    yield min(ours, ours_again) <= max(1, again) + 3 * error, [
        f"{statistics.median(times[:, 0]) * 1e3:.1f}", f"{again:.3f} ± {error:.3f}",
        f"{ours:.3f}, {ours_again:.3f}", len(times)]


def size(subject: Subject) -> Iterator[Row]:
    sizes, packed = [], subject.scratch / "packed.onnx"
    for path in (subject.original, subject.rewritten):
        trained_models.pack_four_bits(path, packed)
        sizes.append(packed.stat().st_size)
    yield sizes[1] <= 1.01 * sizes[0], [f"{count / 1e6:.2f}" for count in sizes]


def fusions(subject: Subject) -> Iterator[Row]:
    from onnxruntime.transformers.optimizer import optimize_model

    if subject.name not in ARCHITECTURES:
        return
    slim = subject.scratch / "slim.onnx"
    script = f"import sys; source, target = sys.argv[1:]; {PEERS['onnxslim']}"
    subprocess.run([sys.executable, "-c", script, subject.original, slim], check=True)
    counts = []
    for path in (subject.original, slim, subject.rewritten):
        fused = optimize_model(str(path), *ARCHITECTURES[subject.name], opt_level=0)
        counts.append(Counter(node.op_type for node in fused.model.graph.node))
    for fusion, ops in FUSIONS.items():
        before, theirs, ours = (sum(count[op] for op in ops) for count in counts)
        yield ours >= theirs, [fusion, before, theirs, ours]


PARTS: dict[str, tuple[Callable[[Subject], Iterator[Row]], list[str]]] = {
    "values": (values, ["Inputs", "Optimisations", "Shapes", "Difference", "Rounding"]),
    "time": (timing, ["Original (ms)", "Original again", "Rewritten, twice", "Rounds"]),
    "size": (size, ["4 bits (MB)", "Rewritten, then 4 bits (MB)"]),
    "fusions": (fusions, ["Fusion", "Original", "onnxslim", "rewrite"]),
}


def prepare(name: str, args: argparse.Namespace, scratch: Path, *options: str) -> Subject:
    subject = Subject(name, trained_models.fetch(name, args.folder), scratch / f"{name}.onnx",
                      scratch, args.seconds)
    subprocess.run([os.environ.get("REWRITE", "./rewrite"), subject.original, "-o",
                    subject.rewritten, "--no-db", *options], check=True, stdout=subprocess.DEVNULL)
    return subject


def make_parser(description: str, seconds: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", metavar="WORD", nargs="*", help=", ".join(trained_models.MODELS))
    parser.add_argument("--folder", type=Path, default=os.environ.get("MODELS", "build/models"),
                        help="where the models are, or are fetched to (default: $MODELS, else "
                             "build/models)")
    parser.add_argument("--seconds", type=float, default=seconds, help="CPU time for each timing")
    return parser


def main() -> int:
    parser = make_parser(__doc__, 10)
    args = parser.parse_args()
    if unknown := [word for word in args.words if word not in {*PARTS, *trained_models.MODELS}]:
        parser.error(f"neither a part nor a model: {', '.join(unknown)}")
    names = [word for word in args.words if word not in PARTS] or list(trained_models.MODELS)
    parts = [word for word in args.words if word in PARTS] or list(PARTS)
    logging.disable(logging.WARNING)  # The quantiser logs every node.
    misses = 0
    with tempfile.TemporaryDirectory(prefix="trained-") as scratch:
        subjects = [prepare(name, args, Path(scratch)) for name in names]
        for part in parts:
            measure, columns = PARTS[part]
            header(part.capitalize(), *columns, "")
            for subject in subjects:
                for passed, cells in measure(subject):
                    row(subject.name, *cells, "" if passed else "**missed**")
                    misses += not passed
    print(f"\n{misses} missed")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())

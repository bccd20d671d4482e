#!/usr/bin/env python3
"""Time the results of `rewrite --runtime onnxruntime` on trained models, as a Markdown table.

They run in onnxruntime, on one thread with default session options, in turn with the originals and
the peers' results. Those are kept in the folder `peers`, beside the models. Each word is a model;
by default all are run. Exits with 1 if our outputs disagree with the original's, if our result is
slower than another beyond noise, or if a geometric mean misses its goal.
"""

import importlib.metadata
import math
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime as ort
from peers import PEERS, Feed, header, row
from trained import (
    Subject,
    distance,
    interleaved,
    make_parser,
    open_session,
    prepare,
    standard_error,
    trained_models,
    values,
)

CACHED_TOKENS = 1000
DECODERS = ["gpt2", "smol", "smol_q4"]
# The transformer optimizer's name for the architecture, its heads and its hidden size. The other
# models get its defaults.
ARCHITECTURES = {"minilm": ("bert", 12, 384), "whisper": ("bart", 6, 384),
                 "gpt2": ("gpt2", 12, 768), "smol": ("gpt2", 9, 576)}
# Each peer's column, the package that it comes in, and its script.
RIVALS = [("onnxslim", "onnxslim", PEERS["onnxslim"]), ("onnxsim", "onnxsim", PEERS["onnxsim"]),
          ("Transformer optimizer", "onnxruntime",
           "from onnxruntime.transformers.optimizer import optimize_model; "
           "optimize_model(source, *architecture).save_model_to_file(target)")]
# The models of each geometric mean, their cached tokens, and the most that it may be.
GOALS = {"all models": (list(trained_models.MODELS), 0, 0.90),
         f"decoders after {CACHED_TOKENS:,} tokens": (DECODERS, CACHED_TOKENS, 0.75)}


@dataclass
class Race:
    """Times as shares of the original's. A peer that has no usable result is missing."""

    milliseconds: float
    ours: float
    peers: dict[str, float]
    noise: float

    def faster_than_ours(self) -> list[str]:
        return [name for name, share in {"the original": 1.0, **self.peers}.items()
                if self.ours > share * (1 + self.noise)]


def peer_result(subject: Subject, package: str, script: str) -> Path:
    """The peer's file, made once for each of its releases. It is empty if the peer failed."""
    release = f"{package}-{importlib.metadata.version(package)}"
    kept = subject.original.parent / "peers" / f"{subject.name}.{release}.onnx"
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        partial = kept.with_suffix(".partial.onnx")
        architecture = ARCHITECTURES.get(subject.name.split("_")[0], ())
        setup = f"import sys; source, target = sys.argv[1:]; architecture = {architecture}"
        command = [sys.executable, "-c", f"{setup}; {script}", str(subject.original), str(partial)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode == -signal.SIGKILL or "ModuleNotFoundError" in done.stderr:
            # That is this machine's fault, and must not be remembered as the peer's.
            sys.exit(f"{release} was killed or lacks a package: {done.stderr[-300:]}")
        if done.returncode != 0:
            print(f"{release} failed on {subject.name}: {done.stderr[-300:]}", file=sys.stderr)
            partial.write_bytes(b"")
        partial.rename(kept)
    return kept


def peer_sessions(subject: Subject) -> Iterator[tuple[str, ort.InferenceSession]]:
    for peer, package, script in RIVALS:
        path = peer_result(subject, package, script)
        try:
            if path.stat().st_size > 0:
                yield peer, open_session(path)
        except Exception as error:  # onnxruntime's exceptions have no base of their own.
            print(f"{path.name} does not load: {error}", file=sys.stderr)


def is_usable(session: ort.InferenceSession, feed: Feed, wanted: list[np.ndarray]) -> bool:
    """A peer is held only to shapes and finite numbers, so that no tolerance spares us a rival."""
    try:
        got = session.run(None, feed)
    except Exception:
        return False
    return len(got) == len(wanted) and math.inf not in map(distance, wanted, got)


def races(subject: Subject) -> Iterator[tuple[int, Race]]:
    """Two sessions of one file differ by where their memory lies, so the original and our result
    get two each. The noise is the larger of those gaps, plus three standard errors."""
    twins = [open_session(path) for path in [subject.original] * 2 + [subject.rewritten] * 2]
    loaded = dict(peer_sessions(subject))
    for past in (0, CACHED_TOKENS) if subject.name in DECODERS else (0,):
        feed = trained_models.feed(subject.name, twins[0], past=past)
        wanted = twins[0].run(None, feed)
        peers = {peer: each for peer, each in loaded.items() if is_usable(each, feed, wanted)}
        times = interleaved([*twins, *peers.values()], feed, subject.seconds, 5)
        original, ours = times[:, :2].mean(axis=1), times[:, 2:4].mean(axis=1)
        shares = np.median(times / original[:, None], axis=0)
        gap = max(abs(shares[0] / shares[1] - 1), abs(shares[2] / shares[3] - 1))
        yield past, Race(float(np.median(original)) * 1e3, float(np.median(ours / original)),
                         dict(zip(peers, shares[4:], strict=True)),
                         gap + 3 * standard_error(times[:, 0] / times[:, 1]))


def main() -> int:
    parser = make_parser(__doc__, 4)
    parser.add_argument("--options", default="--runtime onnxruntime",
                        help="for rewrite (default: %(default)s)")
    args = parser.parse_args()
    if unknown := [word for word in args.words if word not in trained_models.MODELS]:
        parser.error(f"not a model: {', '.join(unknown)}")
    print(", ".join(f"{package} {importlib.metadata.version(package)}" for _, package, _ in RIVALS))
    header("Model", "Original (ms)", *(peer for peer, _, _ in RIVALS), "rewrite", "Noise")
    shares, misses = {}, []
    for name in args.words or trained_models.MODELS:
        with tempfile.TemporaryDirectory(prefix="runtime-") as scratch:
            subject = prepare(name, args, Path(scratch), *shlex.split(args.options))
            misses += [f"{name}, {inputs}: outputs differ by {error}, and rounding is {rounding}"
                       for agree, (inputs, _, _, error, rounding) in values(subject, (True,))
                       if not agree]
            for past, race in races(subject):
                label = f"{name}, {past:,} cached tokens" if past else name
                row(label, f"{race.milliseconds:.1f}",
                    *(f"{race.peers[peer]:.2f}" if peer in race.peers else "fails"
                      for peer, _, _ in RIVALS), f"{race.ours:.2f}", f"{race.noise:.0%}")
                misses += [f"{label}: slower than {other}" for other in race.faster_than_ours()]
                shares[name, past] = race.ours
    for label, (names, past, goal) in GOALS.items():
        if all((name, past) in shares for name in names):
            mean = statistics.geometric_mean(shares[name, past] for name in names)
            row(f"**Geometric mean, {label}**", *[""] * (1 + len(RIVALS)), f"**{mean:.2f}**", "")
            if mean > goal:
                misses.append(f"{label}: the geometric mean is {mean:.3f}, and the goal is {goal}")
    print("", *misses, f"{len(misses)} missed", sep="\n")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())

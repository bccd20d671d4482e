"""Holds loading, writing and --opset against onnx and onnxruntime, on ONNX's own test models.

Each model is relabelled with the oldest opset that accepts it, with its inputs but the first as
constants and as they are. It must come back unchanged from a plain load and save, in both forms,
and when raised, or lowered from there to an older opset, it must pass the checker and give
onnxruntime the same results. An op that lowering replaces by its definition may instead give the
results in ONNX's test data, since onnxruntime's DFT is further from those than the tolerance.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

DATA = Path("/usr/share/libonnx-testdata/data/node")
REWRITE = os.environ.get("REWRITE", "./rewrite")
OLDEST, NEWEST = 7, 28  # The newest that onnxruntime loads.
RANDOM = ("bernoulli", "training_dropout")
Feed = dict[str, np.ndarray]


def check(model: onnx.ModelProto) -> None:
    onnx.checker.check_model(model)
    onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)


def is_valid(model: onnx.ModelProto) -> bool:
    try:
        check(model)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def run(model: onnx.ModelProto, feed: Feed) -> list[np.ndarray] | None:
    """None if onnxruntime has no kernel for it."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = ort.InferenceSession(model.SerializeToString(), options)
    except ort.capi.onnxruntime_pybind11_state.NotImplemented:
        return None
    outputs: list[np.ndarray] = session.run(None, feed)
    return outputs


def at_opset(model: onnx.ModelProto, opset: int) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    copy.ir_version = max(copy.ir_version, 4)
    copy.opset_import[0].version = opset
    return copy


def variants(folder: Path) -> Iterator[tuple[onnx.ModelProto, Feed]]:
    model = onnx.load(folder / "model.onnx")
    values = [*model.graph.input, *model.graph.output]
    if model.opset_import[0].domain or not all(v.type.HasField("tensor_type") for v in values):
        return
    tensors = [
        onnx.load_tensor(folder / "test_data_set_0" / f"input_{i}.pb")
        for i in range(len(model.graph.input))
    ]
    feed = {v.name: numpy_helper.to_array(tensors[i]) for i, v in enumerate(model.graph.input)}
    older = (at_opset(model, opset) for opset in range(OLDEST, NEWEST + 1))
    oldest = next(filter(is_valid, older), None)
    if oldest is None:
        return
    yield oldest, feed
    if len(feed) > 1:
        fixed = at_opset(oldest, oldest.opset_import[0].version)
        for name in list(feed)[1:]:
            fixed.graph.initializer.append(numpy_helper.from_array(feed[name], name))
        del fixed.graph.input[1:]
        yield fixed, dict(list(feed.items())[:1])


def rewrite(source: Path, result: Path, *options: str) -> str | None:
    """The message, if the program refuses."""
    words = [REWRITE, str(source), "-o", str(result), "--no-db", "--level", "none", *options]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode in (0, 2), f"status {done.returncode}"
    return done.stderr if done.returncode else None


def assert_same_results(wanted: list[np.ndarray] | None, got: list[np.ndarray] | None) -> None:
    if wanted is None or got is None:
        return
    for a, b in zip(wanted, got, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), "another type"
        if a.dtype.kind == "f":
            np.testing.assert_allclose(b, a, rtol=1e-3, atol=1e-5)
        else:
            np.testing.assert_array_equal(b, a)


def stored_outputs(folder: Path) -> list[np.ndarray]:
    paths = sorted(folder.glob("test_data_set_0/output_*.pb"))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def compare(folder: Path, model: onnx.ModelProto, feed: Feed, work: Path,
            every_opset: bool) -> None:
    source, result, text = work / "in.onnx", work / "out.onnx", work / "out.onnxtxt"
    try:
        wanted = run(model, feed)
    except Exception:  # The relabelled model may be valid and yet fail on this data.
        return
    onnx.save(model, source)
    assert not (refusal := rewrite(source, result)), refusal
    names = sorted(node.op_type for node in model.graph.node)
    assert sorted(node.op_type for node in onnx.load(result).graph.node) == names, "other nodes"
    assert_same_results(wanted, run(onnx.load(result), feed))
    assert not (refusal := rewrite(source, text)), refusal
    assert_same_results(wanted, run(onnx.parser.parse_model(text.read_text("utf-8")), feed))
    own = model.opset_import[0].version
    for opset in range(own + 1, NEWEST + 1) if every_opset else sorted({own + 1, 13, NEWEST}):
        if not own < opset <= NEWEST:
            continue
        if refusal := rewrite(source, result, "--opset", str(opset)):
            assert "passes through" in refusal or "lost" in refusal, refusal
            continue
        try:
            check(onnx.load(result))
            assert_same_results(wanted, run(onnx.load(result), feed))
        except Exception as error:
            raise AssertionError(f"from opset {own} to {opset}: {error}") from None
    raised = work / "raised.onnx"
    if rewrite(source, raised, "--opset", str(NEWEST)):
        return
    for opset in range(OLDEST, own + 1) if every_opset else sorted({max(own - 1, OLDEST), own}):
        if refusal := rewrite(raised, result, "--opset", str(opset)):
            assert "cannot be written" in refusal or "passes through" in refusal, refusal
            continue
        try:
            check(lowered := onnx.load(result))
            got = run(lowered, feed)
            try:
                assert_same_results(wanted, got)
            except AssertionError:
                if set(names) <= {node.op_type for node in lowered.graph.node}:
                    raise
                assert_same_results(stored_outputs(folder), got)
        except Exception as error:
            raise AssertionError(f"from opset {NEWEST} to {opset}: {error}") from None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every-opset", action="store_true", help="try each, and not a few")
    parser.add_argument("names", nargs="*", help="only the tests whose names hold one of these")
    arguments = parser.parse_args()
    passed = failed = 0
    with tempfile.TemporaryDirectory() as work:
        for folder in sorted(DATA.iterdir()):
            chosen = not arguments.names or any(name in folder.name for name in arguments.names)
            if not chosen or any(word in folder.name for word in RANDOM):
                continue
            for model, feed in variants(folder):
                try:
                    compare(folder, model, feed, Path(work), arguments.every_opset)
                    passed += 1
                except Exception as error:  # One model's fault does not end the run.
                    print(f"FAIL {folder.name}: {' '.join(str(error).split())[:300]}")
                    failed += 1
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0 or passed == 0)


if __name__ == "__main__":
    sys.exit(main())

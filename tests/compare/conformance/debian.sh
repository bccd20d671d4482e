#!/usr/bin/env bash
# Runs the node tests of Debian's libonnx-testdata: debian.sh BUILD PROGRAM TARGET
# Left out: those that expect NumPy's random draws, those that store bfloat16 as uint16, and one
# that expects an epsilon which its node does not have.
exec "$1/tests/compare/conformance/node_tests" "$2" "$3" /usr/share/libonnx-testdata/data/node \
    'test_bernoulli*' test_training_dropout 'test_training_dropout_default*' \
    test_training_dropout_mask '*BFLOAT16*' test_adam_multiple

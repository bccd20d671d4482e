#include "onnx/opsets/aliases.h"

#include <limits.h>

#include "onnx/opsets/history.h"

// The ops are in rules/ops/legacy.rules, rules/ops/fallbacks.rules and engine/ops/packed/.
static const Alias ALIASES[] = {
    {"Softmax", 1, 13, "FlatSoftmax", ALIAS_REPLACES},
    {"LogSoftmax", 1, 13, "FlatLogSoftmax", ALIAS_REPLACES},
    {"Hardmax", 1, 13, "FlatHardmax", ALIAS_REPLACES},
    {"GroupNormalization", 18, 21, "PerGroupNormalization", ALIAS_REPLACES},
    {"Scatter", 9, 11, "ScatterElements", ALIAS_REPLACES},
    {"Upsample", 7, 10, "Resize", ALIAS_REPLACES},
    {"Affine", 1, RETIRING_OPSET, "RetiredAffine", ALIAS_REPLACES},
    {"Crop", 1, RETIRING_OPSET, "RetiredCrop", ALIAS_REPLACES},
    {"ImageScaler", 1, RETIRING_OPSET, "RetiredImageScaler", ALIAS_REPLACES},
    {"ParametricSoftplus", 1, RETIRING_OPSET, "RetiredParametricSoftplus", ALIAS_REPLACES},
    {"Scale", 1, RETIRING_OPSET, "RetiredScale", ALIAS_REPLACES},
    {"ScaledTanh", 1, RETIRING_OPSET, "RetiredScaledTanh", ALIAS_REPLACES},
    {"ThresholdedRelu", 1, RETIRING_OPSET, "RetiredThresholdedRelu", ALIAS_REPLACES},
    {"Expm1", 29, INT_MAX, "Expm1", ALIAS_REPLACES},
    {"Log1p", 29, INT_MAX, "Log1p", ALIAS_REPLACES},
    {"HammingWindow", 29, INT_MAX, "GeneralHammingWindow", ALIAS_REPLACES},
    {"Cast", 19, INT_MAX, "PackedCast", ALIAS_FALLBACK},
    {"CastLike", 19, INT_MAX, "PackedCastLike", ALIAS_FALLBACK},
    {"QuantizeLinear", 19, INT_MAX, "PackedQuantizeLinear", ALIAS_FALLBACK},
    {"DequantizeLinear", 19, INT_MAX, "PackedDequantizeLinear", ALIAS_FALLBACK},
    {"Attention", 24, INT_MAX, "PaddedAttention", ALIAS_FALLBACK},
    {"Range", 27, INT_MAX, "NarrowRange", ALIAS_FALLBACK},
    {"BitShift", 28, INT_MAX, "SignedBitShift", ALIAS_FALLBACK},
    {"Mod", 28, INT_MAX, "FlooredMod", ALIAS_FALLBACK},
    {"Gemm", 29, INT_MAX, "BatchedGemm", ALIAS_FALLBACK},
    {"GatherND", 29, INT_MAX, "GeneralGatherND", ALIAS_FALLBACK},
    {"ScatterElements", 29, INT_MAX, "AveragingScatterElements", ALIAS_FALLBACK},
    {"ScatterND", 29, INT_MAX, "GeneralScatterND", ALIAS_FALLBACK},
    {"SimplifiedLayerNormalization", 1, INT_MAX, "SimplifiedLayerNormalization", ALIAS_UNOFFICIAL},
};

const Alias *alias_named(const char *name, int opset, bool fallback) {
    for (const Alias *alias = ALIASES; alias < ALIASES + COUNT_OF(ALIASES); alias++)
        if (*name == *alias->name && alias_is_in(alias, opset) &&
            (alias->kind == ALIAS_FALLBACK) == fallback && string_equal(name, alias->name))
            return alias;
    return NULL;
}

const Alias *alias_of_op(const Op *op) {
    for (const Alias *alias = ALIASES; alias < ALIASES + COUNT_OF(ALIASES); alias++)
        if (*op->name == *alias->op && string_equal(op->name, alias->op))
            return alias;
    return NULL;
}

const Op *alias_op(const OpTable *ops, const Alias *alias) {
    const Op *op = op_named(ops, alias->op);
    for (int code = 0; !op && code < OP_CODE_COUNT; code++) // It is hidden from rules.
        if (string_equal(op_of(ops, (OpCode)code)->name, alias->op))
            op = op_of(ops, (OpCode)code);
    return op;
}

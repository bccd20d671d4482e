#include "language/builtins.h"

#define INTS KINDS_LIST(KIND_INT)
#define WHOLES KINDS_LIST(KINDS_WHOLE)
#define NUMBERS KINDS_LIST(KINDS_NUMBER)
#define TERMS KINDS_LIST(KINDS_NUMBER | KIND_TENSOR)
#define ORDERED KINDS_LIST(KINDS_NUMBER | KIND_STRING | NUMBERS)
#define HINT_VALUES (KIND_INT | KIND_FLOAT | KIND_STRING)
#define ANY_LIST KINDS_LIST(KINDS_ANY)

const BuiltinSignature builtin_signatures[BUILTIN_COUNT] = {
    [BUILTIN_SHAPE] = {"shape", {KIND_TENSOR}, INTS},
    [BUILTIN_RANK] = {"rank", {KIND_TENSOR}, KIND_INT},
    [BUILTIN_NUMEL] = {"numel", {KIND_TENSOR}, KIND_INT},
    [BUILTIN_DTYPE] = {"dtype", {KIND_TENSOR}, KIND_DTYPE},
    [BUILTIN_CONST] = {"const", {KIND_TENSOR}, KIND_BOOL},
    [BUILTIN_VALUES] = {"values", {KIND_TENSOR}, NUMBERS},
    [BUILTIN_USES] = {"uses", {KIND_TENSOR}, KIND_INT},
    [BUILTIN_LEN] = {"len", {ANY_LIST}, KIND_INT},
    [BUILTIN_RANGE] = {"range", {KINDS_WHOLE, KINDS_WHOLE, KINDS_WHOLE}, INTS},
    [BUILTIN_ALL] = {"all", {NUMBERS}, KIND_BOOL},
    [BUILTIN_ANY] = {"any", {NUMBERS}, KIND_BOOL},
    [BUILTIN_SUM] = {"sum", {TERMS}, 0},
    [BUILTIN_MIN] = {"min", {ORDERED}, 0},
    [BUILTIN_MAX] = {"max", {ORDERED}, 0},
    [BUILTIN_ABS] = {"abs", {KINDS_NUMBER}, 0},
    [BUILTIN_SORTED] = {"sorted", {ORDERED}, 0},
    [BUILTIN_REVERSED] = {"reversed", {ANY_LIST}, 0},
    [BUILTIN_PRODUCT] = {"product", {TERMS}, 0},
    [BUILTIN_INDEX] = {"index", {ANY_LIST, KINDS_ANY}, KIND_INT},
    [BUILTIN_SQRT] = {"sqrt", {KINDS_NUMBER}, KIND_FLOAT},
    [BUILTIN_BROADCAST] = {"broadcast", {WHOLES, WHOLES}, INTS},
    [BUILTIN_TENSOR] = {"tensor", {KINDS_NUMBER | NUMBERS, KIND_DTYPE}, KIND_TENSOR},
    [BUILTIN_GRAD] = {"grad", {KIND_TENSOR, KIND_TENSOR, KIND_TENSOR}, KIND_TENSOR},
    [BUILTIN_OUTPUTS] = {NULL, {KIND_TENSOR}, KINDS_LIST(KIND_TENSOR)},
    [BUILTIN_STATIC] = {NULL, {KINDS_WHOLE | WHOLES | KIND_TENSOR}, KIND_BOOL},
    [BUILTIN_VALID] = {NULL, {KIND_TENSOR | KINDS_LIST(KIND_TENSOR)}, 0},
    [BUILTIN_UNDEFINED] = {NULL, {KIND_STRING}, KINDS_LIST(KIND_TENSOR)},
    [BUILTIN_HINT] = {NULL, {KIND_TENSOR, KIND_STRING, HINT_VALUES}, 0},
    [BUILTIN_HINTED] = {NULL, {KIND_TENSOR, KIND_STRING, HINT_VALUES}, KIND_TENSOR},
    [BUILTIN_OPSET] = {NULL, {0}, KIND_INT},
    [BUILTIN_ASKED] = {NULL, {0}, KIND_BOOL},
};

Builtin builtin_named(const char *name) {
    for (int i = 0; i < BUILTIN_COUNT; i++)
        if (builtin_signatures[i].name && string_equal(name, builtin_signatures[i].name))
            return (Builtin)i;
    return BUILTIN_COUNT;
}

int builtin_most_arguments(Builtin builtin) {
    const Kinds *args = builtin_signatures[builtin].args;
    return args[2] ? 3 : args[1] ? 2 : args[0] != 0;
}

bool builtin_takes(Builtin builtin, int count) {
    return builtin == BUILTIN_RANGE ? count >= 1 && count <= 3
                                    : count == builtin_most_arguments(builtin);
}

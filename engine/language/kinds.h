// The compiler's types. A type is the set of kinds that a value may have, and a use is an error
// only if none of them will do; the interpreter has the last word.
#pragma once

#include "base/text.h"
#include "ir/op.h"

// The low KIND_BITS bits are the value's own kinds, and the rest are the Kinds of its elements.
// The empty set belongs to the elements of [], and fits everywhere.
typedef uint64_t Kinds;

enum {
    KIND_BOOL = 1 << 0,
    KIND_INT = 1 << 1,
    KIND_FLOAT = 1 << 2,
    KIND_STRING = 1 << 3,
    KIND_DTYPE = 1 << 4,
    KIND_TENSOR = 1 << 5,
    KIND_OP = 1 << 6,
    KIND_PARAMS = 1 << 7,
    KIND_LIST = 1 << 8,
    KIND_BITS = 9,
    KINDS_WHOLE = KIND_BOOL | KIND_INT,
    KINDS_NUMBER = KINDS_WHOLE | KIND_FLOAT,
};

#define KINDS_ANY UINT64_MAX
// For constant expressions; kinds_list also copes with deep nesting.
#define KINDS_LIST(elements) (KIND_LIST | (Kinds)(elements) << KIND_BITS)

Kinds kinds_list(Kinds elements);
Kinds kinds_elements(Kinds list);
// Whether it may be a tensor, or a list with tensors at some depth. False for KINDS_ANY.
bool kinds_hold_tensor(Kinds kinds);
// Whether a value may be one of those wanted.
bool kinds_fit(Kinds kinds, Kinds wanted);
// Whether two values may be equal. All numbers can be compared.
bool kinds_comparable(Kinds a, Kinds b);
// Whether one value may be less than another: numbers, strings, and lists of what has an order.
bool kinds_ordered(Kinds a, Kinds b);
// What a parameter holds once it is known.
Kinds kinds_of_param(ParamKind kind);
// What may be given for it: also a narrower number.
Kinds kinds_for_param(ParamKind kind);
// "a list of integers or a tensor"
const char *kinds_describe(Arena *arena, Kinds kinds);

// How the standard ops changed from opset to opset. The IR knows only the newest spelling; loading,
// writing, raising the opset and onnx_can_express all read the differences from here.
#pragma once

#include "ir/dtype.h"

// The newest opset whose changes are listed. Nothing is assumed about an op beyond it.
enum { LAST_SURVEYED_OPSET = 29 };
// The first opset without the experimental ops.
enum { RETIRING_OPSET = 10 };

typedef enum ChangeKind {
    CHANGE_NONE,
    CHANGE_TYPES,      // Its data may have these types too.
    CHANGE_RESULTS,    // And its first result, where a parameter chooses that.
    CHANGE_GAINS,      // A new parameter, whose default is what it did before.
    CHANGE_MOVES,      // An attribute becomes an input.
    CHANGE_BREAKS,     // Something else that alters a node's meaning or validity: see legacy.h.
    CHANGE_KNOWN_FROM, // Earlier versions pass through.
} ChangeKind;

typedef struct Change {
    uint8_t kind, opset;
    DTypeSet dtypes;
    const char *param;
} Change;

enum { MAX_CHANGES = 15 };

typedef struct History {
    char op[32];
    Change changes[MAX_CHANGES];
} History;

// Never NULL: an op that is not listed has no changes.
const History *history_of(const char *op);
// The first opset with such a change, to `param` unless that is NULL; 0 if there is none.
int history_opset(const History *history, ChangeKind kind, const char *param);
// The first opset in which the op takes a type (CHANGE_TYPES) or makes it (CHANGE_RESULTS): 0 if
// the history does not restrict it, and INT_MAX if there is none.
int history_dtype_opset(const History *history, ChangeKind kind, DType dtype);
// Whether the op's meaning in that opset is known.
bool history_covers(const History *history, int opset);
// An opset after `from` and up to `to` in which a node cannot stay as it is; 0 if there is none.
int history_break(const History *history, int from, int to);
// Whether the op is an experimental one that the first opset has and the second has not.
bool history_retires(const char *op, int from, int to);
// The oldest IR version that goes with an opset.
int history_ir_version(int opset);

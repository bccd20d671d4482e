// How a node is written in one opset: its name, inputs and attributes.
#pragma once

#include "onnx/opsets/history.h"
#include "ops/build.h"

// With neither a value nor a tensor, it is left out.
typedef struct SpelledInput {
    const Value *value;
    const Tensor *tensor; // A parameter that the file holds as a constant.
    const char *name;     // Of that parameter.
} SpelledInput;

typedef struct SpelledAttribute {
    const char *name;
    Attr value;
} SpelledAttribute;

typedef struct Spelling {
    Arena *arena;
    const Node *node;
    int opset, file_opset; // The one to write, and the one that the model was read in.
    DimTable *dims;
    Error *error;

    // What spell_node works out.
    const char *domain; // NULL for the standard one.
    const char *op_type;
    const char *op_name; // What rules call the op that is written.
    const History *history;
    Attr *params; // The node's, with ATTR_NONE for those that are not written.
    int gap;      // As in a Reading.
    VEC(SpelledInput) inputs;
    VEC(SpelledAttribute) attributes;
} Spelling;

Spelling spelling_for(Arena *arena, const Model *model, const Node *node, Error *error);
// STATUS_UNSUPPORTED, with what is lacking, if the opset has no such node. Any op with a domain can
// be spelt.
Status spell_node(Spelling *spelling);
// Whether the node is written as the file had it.
bool spelling_is_kept(const Node *node);
// Lets nodes of the op be written in its own domain, in a model that was loaded.
void spelling_allow_op(Model *model, const Op *op);
// Whether the op is a standard one, or may be written in its own domain in this model.
bool spelling_allows_domain(const Model *model, const Op *op);

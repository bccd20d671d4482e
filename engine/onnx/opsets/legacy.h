// The changes between opsets that history.h only marks: renamed ops and attributes, other defaults,
// and old ops that meant something else. Each is here in both directions.
#pragma once

#include "onnx/opsets/node_proto.h"
#include "onnx/opsets/spelling.h"

typedef enum ParamForm { FORM_ABSENT, FORM_ATTRIBUTE, FORM_INPUT } ParamForm;

ParamForm param_form(const History *history, const ParamSpec *spec, int opset);
// What a parameter is called when it is an attribute.
const char *legacy_attribute_name(const Op *op, const ParamSpec *spec);

// The op that a standard name means in the reading's opset, or NULL. Sets `history` and `gap`.
const Op *legacy_find_op(Reading *reading, const char *name);
// Whether an attribute that the op has no parameter for says only what the op does anyway.
bool legacy_ignores(const Reading *reading, const Attribute *attribute);
// Turns parameters, as they were read, into what they mean today.
Status legacy_read(Reading *reading);

// The reverse of legacy_find_op: sets `op_type`, `history` and `gap` for an op with no domain.
Status legacy_name_op(Spelling *spelling);
// The reverse of legacy_read, for parameters from which the defaults have been dropped.
Status legacy_write(Spelling *spelling);

// Whether an empty vector stands for this optional operand where a file leaves it out.
bool legacy_empty_means_absent(const Op *op, int operand);

// Testing ops through one-line expressions of the rule language, over the shipped library.
//
// An expression can use f32(values, shape), f64, and of(values, dtype, shape) for constants,
// counting(shape) for the float32 values 1, 2, 3..., and the variables of `formula_build`.
#pragma once

#include "language/library.h"
#include "ops/build.h"

typedef struct Formulas {
    Arena arena;
    Library *library;
    DimTable dims;
    Error error;
    Builder builder;
    int compiled;
} Formulas;

// A group's setup and teardown: its state is a Formulas.
int formulas_setup(void **state);
int formulas_teardown(void **state);

// An op whose result is the expression. `operands` names its operands, as in "x, w".
const Op *formula_compile(Formulas *formulas, const char *operands, const char *expression);
// Builds that op over x, of the given type, and gives the node.
Status formula_build(Formulas *formulas, const char *expression, Type x, Node **node);

typedef struct FormulaCase {
    const char *expression;
    // Each result as "float32[2] {1, 2}", with "; " between them. After "~", floats are compared to
    // five digits; after "!" comes a part of the error.
    const char *expected;
} FormulaCase;

// Evaluates each case, and fails after reporting all that differ.
void formulas_check(Formulas *formulas, const FormulaCase *cases, int count);

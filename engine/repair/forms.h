// The forms that a guard can take. To teach the search a new kind of repair, add a line to forms.c.
#pragma once

#include "language/rule.h"

// What can fill a hole. The last four are constants.
typedef enum Sort {
    SORT_TENSOR = 1 << 0,
    SORT_OUT = 1 << 1,
    SORT_TENSORS = 1 << 2,
    SORT_INT = 1 << 3,
    SORT_FLOAT = 1 << 4,
    SORT_INTS = 1 << 5,
    SORT_VALUES = 1 << 6, // A constant's elements, or a list of floats.
    SORT_DTYPE = 1 << 7,
    SORT_STRING = 1 << 8,
    SORT_SMALL_NUMBER = 1 << 9,
    SORT_SMALL_COUNT = 1 << 10,
    SORT_DTYPE_NAME = 1 << 11,
    SORT_CHOICE = 1 << 12,
} Sort;

enum { MAX_HOLES = 3 };

typedef struct FormHole {
    const char *name;
    unsigned sorts;
    int slot;
} FormHole;

typedef struct Form {
    const char *text;
    const Expr *condition;
    FormHole holes[MAX_HOLES];
    int hole_count, word_count;
} Form;

typedef struct Forms {
    Form *items;
    int count;
    int slot_count; // Of the frame in which a condition is evaluated.
} Forms;

Forms forms_compile(Arena *arena);
// With a text for each hole, and `item` as the variable of any comprehension.
const char *form_fill(Arena *arena, const Form *form, const char *const *fillings,
                      const char *item);

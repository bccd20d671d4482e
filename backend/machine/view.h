// Variables, which own storage on tiles, and views, which are sequences of their elements.
//
// A variable's elements are in tile order: each tile holds one range. Every other layout is a view
// of that. A view has no shape, so a reshape is no view at all, and it is never expanded into
// indices: each layer maps a position to a position in its source, and a walk pushes whole strided
// runs through the layers.
#pragma once

#include "backend/machine/mapping.h"
#include "ir/graph.h"

typedef enum VariableKind {
    VARIABLE_TEMPORARY,
    VARIABLE_INPUT,    // Written by the host before the first step.
    VARIABLE_CONSTANT, // The same, but always live, and no step may write it.
    VARIABLE_CARRIED,  // The same, but a step of training leaves its next value there.
    VARIABLE_STREAMED, // A slice of the batch, written by the host just before its first use.
} VariableKind;

// Whether it stays on the chip from one run to the next.
static inline bool variable_stays(VariableKind kind) {
    return kind == VARIABLE_CONSTANT || kind == VARIABLE_CARRIED;
}

typedef struct Variable {
    int id; // Dense within the program.
    VariableKind kind;
    DType dtype;
    int element_bytes;
    int chip;
    const Mapping *mapping; // A partition, over the tiles of that chip.
    const char *name;
    const Node *node; // That made it; NULL for what the host writes.
    int first_step;   // No earlier step uses it.
} Variable;

typedef enum ViewKind {
    VIEW_EMPTY,
    VIEW_VARIABLE,
    VIEW_UNPLACED,  // Has no storage yet. It waits to hear where its first consumer wants it.
    VIEW_PLACED,    // Was unplaced, and is now `source`.
    VIEW_STRIDED,   // A box of `dims` in row-major order, at `offset` and `strides` in `source`.
    VIEW_BLOCKED,   // `source`, taken as a box of `dims`, one `block` after another.
    VIEW_UNBLOCKED, // The inverse of that.
    VIEW_JOINED,    // Rows that each take their columns from `pieces` in turn.
} ViewKind;

// Lowering copies a view that grows deeper than this, which bounds all recursion over views.
enum { MAX_VIEW_DEPTH = 32 };
// The windows of a convolution have two axes for each of its input's.
enum { MAX_VIEW_RANK = 2 * MAX_RANK + 2 };

typedef struct View View;
struct View {
    ViewKind kind;
    DType dtype;
    int64_t count;
    int depth;
    bool permutes; // This layer holds each element of `source` exactly once.
    View *source;
    Variable *variable;
    int rank;
    const int64_t *dims, *strides, *block;
    int64_t offset;
    int piece_count;
    View **pieces;
    const int64_t *columns;    // Where each piece starts, and then the width of a row.
    struct Unplaced *unplaced; // Lowering's record of what the elements are.
    const void *visited;       // By which call of view_leaves.
};

// These fold a layer into the one below where they can, and drop one that changes nothing.
View *view_empty(Arena *arena, DType dtype);
View *view_of_variable(Arena *arena, Variable *variable);
View *view_strided(Arena *arena, View *source, int rank, const int64_t *dims,
                   const int64_t *strides, int64_t offset);
View *view_blocked(Arena *arena, View *source, int rank, const int64_t *dims, const int64_t *block);
View *view_unblocked(Arena *arena, View *source, int rank, const int64_t *dims,
                     const int64_t *block);
View *view_joined(Arena *arena, int64_t rows, int count, View *const *pieces);
// Some columns of each row.
View *view_columns(Arena *arena, View *source, int64_t rows, int64_t first, int64_t count);
View *view_repeated(Arena *arena, View *element, int64_t count);

static inline View *view_resolve(View *view) {
    while (view->kind == VIEW_PLACED)
        view = view->source;
    return view;
}

// The piece of a VIEW_JOINED that has a column.
static inline int view_find_piece(const View *view, int64_t column) {
    int low = 0, high = view->piece_count - 1;
    while (low < high) {
        int middle = (low + high + 1) / 2;
        if (view->columns[middle] <= column)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

// What lies under all the layers that only permute.
View *view_base(View *view);
// The variable that the view permutes, or NULL if it is anything else.
Variable *view_whole_variable(View *view);
// `other`, which is as long as `view`, in the order in which view_base(view) has those positions.
View *view_arranged(Arena *arena, View *view, View *other);
// The same permutation as `view`, of another base.
View *view_rebased(Arena *arena, View *view, View *base);

typedef VEC(View *) ViewVec;
// Appends, once each, the VIEW_VARIABLEs and VIEW_UNPLACEDs that the view is made from. The arena
// must not be rewound while the views live.
void view_leaves(Arena *arena, View *view, ViewVec *leaves);

// Consecutive elements of a view that are evenly spaced on one tile.
typedef struct Run {
    const Variable *variable;
    int part;
    int64_t offset; // Within the part.
    int64_t stride; // -1 for one element that was cut from a run with gaps.
    int64_t count;
} Run;

static inline int run_tile(const Run *run) {
    return run->variable->mapping->first_tile + run->part;
}

typedef void RunVisitor(void *context, const Run *run);
// Visits, in order, elements `begin` to `begin + count` of a view that has no unplaced leaf.
void view_walk(const View *view, int64_t begin, int64_t count, RunVisitor *visit, void *context);

// These look at every element. They leave `scratch` as they found it.
bool view_has_repeats(Arena *scratch, const View *view);
bool views_overlap(Arena *scratch, const View *a, const View *b);
// The same elements in the same order.
bool views_coincide(const View *a, const View *b);

// A lowered program: variables on tiles, and the steps that move and compute their elements.
#pragma once

#include "backend/machine/view.h"

typedef struct Route Route;

// Part i of `regions` is a range of `view`, and is copied to part i of `buffer`; or from it, if
// the transfer `scatters`. Parts with the same range are one multicast.
typedef struct Transfer {
    View *view;
    const Mapping *regions;
    Variable *buffer;
    bool scatters;
    const Route *route; // These two may be NULL: see route.h.
    const Variable *const *sources;
    const void *shape; // The same for transfers that move alike, whatever their variables; or NULL.
} Transfer;

// One operand of every vertex of a compute set: vertex i is wired to part i of `regions`.
typedef struct VertexField {
    Variable *variable;
    const Mapping *regions;
} VertexField;

// All that a vertex can reach. It is given no way to name another tile.
typedef struct Vertex {
    int index;
    const void *state;     // What its compute set was compiled with.
    const int64_t *counts; // Of the elements of each field.
    void *const *fields;   // In its tile's memory. These three are NULL for `cycles`.
    Arena *stack;          // Emptied when the vertex returns.
    Error *error;
} Vertex;

typedef struct Codelet {
    int64_t (*cycles)(const Vertex *vertex);
    Status (*run)(const Vertex *vertex);
} Codelet;

enum { MAX_FIELDS = 20 };

// Vertices that run at once, one on each tile of the first field's regions.
typedef struct ComputeSet {
    const Codelet *codelet;
    const void *state;
    const VertexField *fields; // The outputs, then the inputs. A vertex may read what it writes.
    int field_count, output_count;
} ComputeSet;

typedef enum StepKind {
    STEP_COPY,    // A sync and an exchange, unless every element stays on its tile.
    STEP_COMPUTE, // Runs `set`.
    STEP_BRANCH,  // Goes to `target` if `predicate`, which every tile has to hear, is false.
    STEP_JUMP,    // Goes to `target`.
} StepKind;

typedef VEC(Variable *) VariableVec;

typedef struct Step {
    StepKind kind;
    const char *name;
    const Node *node;      // That it was lowered from; may be NULL.
    int chip, source_chip; // Where it writes, and where it reads. Only a copy's may differ.
    VEC(Transfer) transfers;
    ComputeSet set;
    View *predicate;
    int target;
    VariableVec reads, writes; // Filled in by program_validate; may hold repeats.
} Step;

static inline bool step_crosses_chips(const Step *step) {
    return step->source_chip != step->chip;
}

#define PRODUCT_STEP "multiply" // The name of the compute steps of a matrix product.

// What the host writes, or reads after the last step.
typedef struct Stream {
    View *view;
    void *data; // May be misaligned. NULL if its elements do not matter.
    int step;   // An input is written just before this one.
} Stream;

// Start one with program_new.
typedef struct Program {
    Arena *arena;
    const Target *target;
    int chips;
    int chip; // That new variables and steps are on.
    Table mappings;
    VariableVec variables;
    VEC(Step *) steps;
    VEC(Stream) inputs, outputs;
} Program;

Program *program_new(Arena *arena, const Target *target);
Variable *program_add_variable(Program *program, DType dtype, const Mapping *partition,
                               const char *name, const Node *node);
Step *program_add_step(Program *program, StepKind kind, const char *name, const Node *node);
// Appends the variables that a view is made from.
void program_collect_variables(Program *program, View *view, VariableVec *variables);

static inline VertexField field_of(Variable *variable) {
    return (VertexField){variable, variable->mapping};
}

// Checks that no vertex reaches beyond its tile, nor any step but a copy beyond its chip, that no
// step writes a constant, writes an element twice or reads what another part of it writes, and that
// nothing is read before it is written. Everything below needs a program that has passed.
Status program_validate(Program *program, Error *error);
// Puts "node NAME (OP): " before the recorded reason.
Status fail_at_node(Error *error, Status status, const Node *node);

// The steps during which a variable needs its memory. The host writes at -1 and reads at the
// number of steps.
typedef struct Lifetime {
    int first, last;
} Lifetime;

typedef struct Liveness {
    const Lifetime *lifetimes;          // By variable.
    const VariableVec *births, *deaths; // By step, from -1.
} Liveness;

Liveness program_liveness(Program *program);
// The room that a number of elements takes, in whole vectors.
int64_t variable_bytes(const Variable *variable, int64_t count);

// Whether a branch depends on an input whose stream has no data.
bool program_branches_on_absent_input(Program *program);
// Runs the program, and counts how often each step ran. With `only_control` it computes nothing but
// what decides its branches, which gives the same counts. `loop_limit` is that of a LoopBudget.
Status program_execute(Program *program, const Liveness *liveness, bool only_control,
                       double loop_limit, int64_t *executions, Error *error);

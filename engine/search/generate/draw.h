// The generator's state, and the functions that draw one step. Private to this folder.
#pragma once

#include "search/generate/generator.h"

enum { MAX_DRAWN_LIST = 64, MAX_DRAWN_RANK = 10 };
// An input with more elements gets none, and a constant with more is not drawn.
enum { MAX_HELD_INPUT = 1 << 22, MAX_HELD_CONSTANT = 1 << 24 };

typedef struct Shape {
    int rank;
    int64_t dims[MAX_DRAWN_RANK];
} Shape;

typedef enum SizeStyle {
    SIZES_MIXED,
    SIZES_EQUAL,
    SIZES_NO_ONES,
    SIZES_EMPTY,
    SIZES_LARGE,
    SIZE_STYLE_COUNT
} SizeStyle;

// The sizes in which the operands of an attention op agree. All are 0 if layouts are not used.
typedef struct AttentionSizes {
    int batch, queries, keys, past;
    int heads, groups, width; // The heads of queries, those of keys, and the size of one.
    bool second_form;
} AttentionSizes;

// Preferences that hold throughout one graph, which make rare coincidences common.
typedef struct Preferences {
    DType dtype;
    int rank;
    SizeStyle sizes;
    int axis; // Taken modulo the rank.
    // A large literal of the rule, or 0. The size of that axis and the integer parameters keep near
    // it, since a flaw there needs them to do so at once.
    int64_t large_literal;
    bool avoids_widening; // Operands seldom widen a result by broadcasting.
    int constants;        // The percentage of leaves that are constant.
    SymbolicSizes symbolic;
    int readers; // How many more an inner value may have than the pattern gives it.
    AttentionSizes attention;
} Preferences;

// What a step has made, and the state before it.
typedef struct Drawn {
    ValueList values;
    Attr attr; // A parameter, or the gaps of a run if they were drawn with it.
    const Node *node;
    int cutoff; // After the step, the rule's conditions from this `order` on are not enforced.
    ArenaMark mark;
    int leaf_count, site_count;
} Drawn;

typedef struct DraftLeaf {
    SketchLeaf leaf; // Without data until that is needed.
    Value *value;
    int step;
} DraftLeaf;

typedef struct DraftSite {
    SketchSite site;
    const Node *node;
    bool pads_itself; // It has an `auto_pad`, which stays only where sizes are symbolic.
} DraftSite;

struct Generator {
    const Plan *plan;
    Arena *arena;
    Arena drafts; // Rewound to a step's mark when the step is run again.
    DimTable dims;
    Error error;
    Builder builder;
    Chooser chooser;
    ChoiceTape *tapes;
    ChoiceTape *best; // The tapes of the attempt that has got furthest.
    Drawn *drawn;
    int *stalls; // For each step, how often it has failed in a row.
    Datum **frames;
    Aim aim;
    Preferences preferences;
    VEC(DraftLeaf) leaves;
    VEC(DraftSite) sites;
    int step;   // The one that is running.
    int cutoff; // See Drawn.
    const Condition *failed;
    int64_t work;
    Obstacle obstacle;
};

static inline const PlanStep *current_step(const Generator *generator) {
    return &generator->plan->steps.items[generator->step];
}

static inline const PlannedCall *current_call(const Generator *generator) {
    return &generator->plan->calls.items[current_step(generator)->call];
}

// Runs one step and the conditions that are due after it.
bool step_run(Generator *generator, int step);
// What a feed holds; nothing if its step has not run, or lacks that output.
ValueList feed_values(const Generator *generator, StepFeed feed);
Ref ref_of_value(const Generator *generator, const Value *value);
// The contents of a leaf, which are drawn now if they have not been.
const Tensor *leaf_sample(Generator *generator, DraftLeaf *leaf);
// Evaluates an expression that reads no variable.
bool evaluate_closed(Generator *generator, const Expr *expr, Datum *result);

// A constraint of the current step, evaluated.
typedef struct ConstraintValue {
    Datum value;
    bool whole;
    bool single;         // For an index, not a slice.
    int64_t start, stop; // As written, with the defaults of a slice filled in.
} ConstraintValue;

// The next constraint on a property, from `*cursor` on, that is in force and can be evaluated.
bool constraint_next(Generator *generator, Property property, int *cursor, ConstraintValue *solved);
// The first constraint on all of a property.
bool constraint_whole(Generator *generator, Property property, Datum *value);
// The same, for an integer from 0 to `limit`; -1 if there is none.
int64_t constraint_count(Generator *generator, Property property, int64_t limit);
// One of the constraints on the item at that place of a run. Now and then it ignores them.
bool constraint_on_item(Generator *generator, Property property, int place, Datum *value);
// Where in a list of `count` a constraint on a part begins, and the items that it wants there.
// False if they do not fit.
bool constraint_place(const ConstraintValue *solved, int count, int *first, Datum *items);
// Overwrites the parts of a list that constraints name.
void constraint_parts(Generator *generator, Property property, int count, int64_t *items);

Shape shape_of_value(const Value *value); // Rank 0 if it is not static.
// False if the list has too many sizes.
bool shape_from_datum(Datum list, Shape *shape);
int64_t shape_elements(const Shape *shape);
int64_t most_elements(const Generator *generator);
// Whether it is within that, and no axis is too long.
bool shape_fits(const Generator *generator, const Shape *shape);
// With that chance, if the preferences have a large literal.
bool draw_near_large_literal(Generator *generator, int percent, int64_t *number);
// Now and then a length or a rank near a literal of the rule, within these limits; otherwise -1.
int draw_literal_count(Generator *generator, int least, int most);
int64_t draw_size(Generator *generator);
Shape draw_fresh_shape(Generator *generator);
// Mostly the same but for one size, and sometimes quite another.
Shape draw_variant(Generator *generator, const Shape *like);
// A shape of so many elements.
Shape draw_factors(Generator *generator, int64_t count, int rank);
// The shape of some value that has been drawn; false if there is none.
bool draw_earlier_shape(Generator *generator, Shape *shape);
// A shape that is likely to be valid beside `siblings`, as the current call's operand `position`.
// It starts from `proposed`, unless that is NULL.
bool draw_shape(Generator *generator, ValueList siblings, int position, const Shape *proposed,
                Shape *shape);

// What layouts.c proposes for an operand.
typedef struct LaidOperand {
    Shape shape;
    DType index_dtype; // DTYPE_UNKNOWN unless it holds positions.
    int64_t index_size;
} LaidOperand;

void draw_layout_preferences(Generator *generator);
// How many operands, with any gaps, the current call's layout has; 0 if it follows none.
int layout_places(const Generator *generator);
// These two return false if they propose nothing.
bool layout_operand(Generator *generator, int place, LaidOperand *operand);
bool layout_param(Generator *generator, const ParamSpec *spec, Attr *attr);

void draw_preferences(Generator *generator);
DType draw_dtype(Generator *generator, DTypeSet allowed, DType likely);
// The contents of a constant, or of a float parameter. NULL if there is no memory for them.
Tensor *draw_contents(Generator *generator, DType dtype, const Shape *shape, int64_t index_size);
bool draw_constness(Generator *generator, int percent);
// Adds a leaf of the current step. `item` is its place in a run, or -1.
Value *add_leaf(Generator *generator, SketchLeaf leaf, Type type, int item);
bool draw_leaves(Generator *generator, Drawn *drawn);

// What a parameter is drawn for.
typedef struct ParamContext {
    const PlannedCall *call;
    const ParamSpec *spec;
    DType dtype;
    Shape x, w;    // The operand that axes and windows refer to, and its filters or the next one.
    bool weighted; // Whether there is a `w`.
    int length;    // That a clause requires a list to have, or -1.
} ParamContext;

typedef struct IntList {
    int count;
    int64_t items[MAX_DRAWN_LIST];
} IntList;

// The call's parameter with this role, if it has been drawn.
Attr drawn_param(const Generator *generator, ParamRole role);
int64_t draw_axis(Generator *generator, const ParamContext *context);
int64_t draw_integer(Generator *generator);
void draw_list(Generator *generator, const ParamContext *context, IntList *list);
bool draw_param(Generator *generator, Drawn *drawn);
// Whether the parameter is another way to say what others say, which normalising turns into them.
bool param_is_shorthand(const Op *op, int index);

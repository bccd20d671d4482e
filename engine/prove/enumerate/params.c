// Every choice for a parameter, by its kind and its role. The builder refuses all values that a
// role rules out, and normalises the rest, so only normal forms are listed: an axis from the front,
// and explicit pads and not `auto_pad`. Floats are unknowns of the prover, and get a sample here.
//
// The words of the report come from the same table as the choices.
#include "base/checked.h"
#include "ops/declared.h"
#include "ops/opcode.h"
#include "ops/windows/window.h"
#include "prove/enumerate/internal.h"

enum { MAX_ADJACENT_GAPS = 3 };

typedef VEC(int64_t) Integers;

typedef struct IntegerRange {
    int64_t low, high, fallback;
} IntegerRange;

// For the roles whose entries are plain numbers; false for the others.
static bool range_of(const ParamSpec *spec, IntegerRange *range) {
    enum { MAX = MAX_BOUNDED_INTEGER };
    int64_t own = spec->fallback.kind == ATTR_INT ? spec->fallback.integer : 0;
    switch (spec->role) {
    case ROLE_ANY:
    case ROLE_PADS:
        *range = (IntegerRange){-MAX, MAX, own};
        return spec->kind == PARAM_INT || spec->kind == PARAM_INTS;
    case ROLE_STEPS:
        *range = (IntegerRange){-MAX, MAX, 1};
        return true;
    case ROLE_PER_AXIS:
    case ROLE_WINDOW:
        *range = (IntegerRange){spec->role == ROLE_WINDOW, MAX, 1};
        return true;
    case ROLE_WINDOW_EXTRA:
    case ROLE_WINDOW_PADS:
        *range = (IntegerRange){0, MAX, 0};
        return true;
    default:
        return false;
    }
}

// An op that is not standard may use an integer with no declared type as an axis of any operand.
static bool may_be_axis(const Op *op, const ParamSpec *spec) {
    return spec->role == ROLE_ANY && op->definition && !op->since;
}

// Whether normalising works a parameter out from the others, or turns it into them.
static bool is_derived(const Op *op, int index) {
    const ParamSpec *spec = &op->params[index];
    bool has_weights =
        op->window ? op->window->weights >= 0 : op->id == OP_CONV || op->id == OP_CONV_TRANSPOSE;
    int kernel = op->window ? op->window->params[WINDOW_KERNEL_SHAPE] : WINDOW_KERNEL_SHAPE;
    return !spec->required &&
           (spec->choices == window_auto_pads || (has_weights && index == kernel) ||
            (op->id == OP_SPLIT && index == SPLIT_NUM_OUTPUTS) ||
            (op->id == OP_PAD && index == PAD_AXES));
}

// Whether leaving it out means something that no value says.
static bool may_stay_absent(const Op *op, int index) {
    const ParamSpec *spec = &op->params[index];
    if (spec->fallback.kind != ATTR_NONE || spec->required || spec->kind == PARAM_ELEMENT)
        return spec->fallback.kind == ATTR_DTYPE && spec->fallback.dtype == DTYPE_UNKNOWN;
    return spec->role == ROLE_ANY || spec->role == ROLE_AXIS || spec->role == ROLE_COUNT ||
           spec->role == ROLE_SHAPE || (op->id == OP_CONV_TRANSPOSE && index == CONV_OUTPUT_SHAPE);
}

// ---- Lists of integers

// A parameter, and the operand that its role speaks of.
typedef struct ParamChoice {
    Enumerator *enumerator;
    const ScheduledCall *call;
    const ParamSpec *spec;
    int rank;
    int64_t sizes[MAX_RANK];
    Integers list; // The entries so far.
} ParamChoice;

static void add(ParamChoice *choice, int64_t entry) {
    PUSH(choice->enumerator->builder.arena, choice->list, entry);
}

// The call's first parameter with this role that is known by now. It is an ATTR_INPUT if the
// pattern computes it.
static Attr earlier(const ParamChoice *choice, ParamRole role) {
    const Op *op = choice->call->pattern->op;
    for (int i = 0; i < op->param_count; i++) {
        const ScheduledParam *param = &choice->call->params[i];
        if (op->params[i].role != role || param->stage >= choice->enumerator->at)
            continue;
        if (param->stage != NO_STAGE)
            return choice->enumerator->chosen[param->stage];
        return param->input != NO_SLOT ? attr_input(NULL) : op->params[i].fallback;
    }
    return (Attr){0};
}

static int choose_length(ParamChoice *choice, int low, int high) {
    // A Slice's lists all have one length.
    Attr other = earlier(choice, ROLE_BOUNDS);
    other = other.kind == ATTR_INTS ? other : earlier(choice, ROLE_STEPS);
    int length =
        other.kind == ATTR_INTS ? other.count : dictated_count(choice->enumerator, BUILTIN_LEN);
    return length >= 0 ? length : (int)each_between(choice->enumerator, low, high);
}

// An axis that nothing normalises may also count from the end.
static int64_t spell_axis(ParamChoice *choice, int64_t axis, int rank) {
    bool counts_back =
        !choice->call->pattern->op->normalize && each_variation(choice->enumerator, 0, 1, 0);
    return counts_back ? axis - rank : axis;
}

// Every set of `count` axes below `rank`, in every order. Ascending order is the default, except
// in a permutation.
static bool choose_axes(ParamChoice *choice, int count, int rank) {
    Enumerator *enumerator = choice->enumerator;
    if (count > rank || rank > MAX_RANK)
        return false;
    int64_t axes[MAX_RANK];
    for (int i = 0; i < count; i++)
        axes[i] = each_between(enumerator, i > 0 ? axes[i - 1] + 1 : 0, rank - (count - i));
    for (int left = count; left > 0; left--) {
        bool is_permutation = choice->spec->role == ROLE_PERMUTATION;
        int64_t next = is_permutation ? each_between(enumerator, 0, left - 1)
                                      : each_variation(enumerator, 0, left - 1, 0);
        add(choice, is_permutation ? axes[next] : spell_axis(choice, axes[next], rank));
        memmove(&axes[next], &axes[next + 1], (size_t)(left - 1 - next) * sizeof *axes);
    }
    return true;
}

static int64_t size_on(const ParamChoice *choice, int64_t axis) {
    axis += axis < 0 ? choice->rank : 0;
    return axis >= 0 && axis < choice->rank ? choice->sizes[axis] : 0;
}

// Every position from one before the axis to one after it, and the limits of int64. By default a
// Slice takes the whole axis.
static void choose_slice_bounds(ParamChoice *choice, Attr axes, int count) {
    Attr steps = earlier(choice, ROLE_STEPS);
    const ParamSpec *spec = choice->spec;
    bool is_end = spec > choice->call->pattern->op->params && spec[-1].role == ROLE_BOUNDS;
    for (int i = 0; i < count; i++) {
        bool goes_back = steps.kind == ATTR_INTS && i < steps.count && steps.ints[i] < 0;
        int64_t limit = size_on(choice, axes.kind == ATTR_INTS ? axes.ints[i] : i) + 2;
        int64_t bound =
            each_variation(choice->enumerator, -limit, limit, is_end != goes_back ? limit : -limit);
        add(choice, bound == limit ? INT64_MAX : bound == -limit ? INT64_MIN : bound);
    }
}

static void choose_split(ParamChoice *choice) {
    int64_t left = size_on(choice, earlier(choice, ROLE_AXIS).integer);
    for (int parts = choose_length(choice, 1, choice->enumerator->bounds.max_length); parts > 0;
         parts--) {
        add(choice, parts == 1 ? left : each_between(choice->enumerator, 0, left));
        left -= choice->list.items[choice->list.count - 1];
    }
}

static void choose_sizes(ParamChoice *choice, int min_size) {
    const Bounds *bounds = &choice->enumerator->bounds;
    for (int rank = choose_length(choice, 0, bounds->max_rank); rank > 0; rank--)
        add(choice, each_variation(choice->enumerator, min_size, bounds->max_size, 1));
}

static void choose_factors(ParamChoice *choice, int64_t product) {
    for (int rank = choose_length(choice, 0, choice->enumerator->bounds.max_rank); rank > 0;
         rank--) {
        Integers divisors = {0};
        for (int64_t divisor = rank == 1 ? product : 1; divisor <= product; divisor++)
            if (product % divisor == 0)
                PUSH(choice->enumerator->builder.arena, divisors, divisor);
        add(choice, divisors.items[each_between(choice->enumerator, 0, divisors.count - 1)]);
        product /= choice->list.items[choice->list.count - 1];
    }
}

// Every shape with as many elements. Where the spelling can matter, also with -1 and with 0s.
static void choose_reshape(ParamChoice *choice, int64_t elements) {
    Enumerator *enumerator = choice->enumerator;
    const Pattern *call = choice->call->pattern;
    const ParamPattern *pattern = &call->params[current_stage(enumerator)->position];
    if (elements == 0)
        choose_sizes(choice, 0);
    else
        choose_factors(choice, elements);
    if (elements > 0 && pattern->kind != PARAM_PATTERN_TENSOR &&
        (pattern->kind == PARAM_PATTERN_REST ? call->rest_slot : pattern->slot) == NO_SLOT)
        return;
    int64_t *shape = choice->list.items;
    int64_t inferred = each_variation(enumerator, 0, choice->list.count - 1, -1);
    for (int i = 0; i < choice->list.count; i++) {
        bool may_copy = i < choice->rank && choice->sizes[i] == shape[i] && shape[i] != 0;
        shape[i] = i == inferred                                     ? -1
                   : may_copy && each_variation(enumerator, 0, 1, 0) ? 0
                                                                     : shape[i];
    }
}

// For the roles that have one or two entries for each of some axes.
static bool choose_per_axis(ParamChoice *choice) {
    ParamRole role = choice->spec->role;
    Attr axes = earlier(choice, ROLE_AXES);
    int count = choice->rank - 2; // A window's.
    if (role == ROLE_PER_AXIS || role == ROLE_PADS || role == ROLE_STEPS || role == ROLE_BOUNDS) {
        if (axes.kind == ATTR_INPUT)
            return cannot_list(choice->enumerator);
        count = axes.kind == ATTR_INTS                      ? axes.count
                : role == ROLE_STEPS || role == ROLE_BOUNDS ? choose_length(choice, 0, choice->rank)
                                                            : choice->rank;
    }
    IntegerRange range;
    if (!range_of(choice->spec, &range)) {
        choose_slice_bounds(choice, axes, count);
        return true;
    }
    for (count *= role == ROLE_PADS || role == ROLE_WINDOW_PADS ? 2 : 1; count > 0; count--)
        add(choice, each_variation(choice->enumerator, range.low, range.high, range.fallback));
    return true;
}

// Returns the number of its elements; -1 if there is none, or its shape is unknown or too large.
static int64_t find_operand(ParamChoice *choice) {
    ValueVec operands = call_operands(choice->enumerator, 0, choice->call->pattern->operand_count);
    if (choice->spec->operand >= operands.count)
        return -1;
    Type type = operands.items[choice->spec->operand]->type;
    if (type.sequence) // The axes are those of its items.
        type = type.sequence->count > 0 ? type.sequence->items[0] : type_unranked(type.dtype);
    choice->rank = type.rank;
    bool fits = type_static_shape(type, choice->sizes);
    for (int axis = 0; fits && axis < type.rank; axis++)
        fits = choice->sizes[axis] <= MAX_INSTANCE_ELEMENTS;
    if (fits && type_static_count(type) <= MAX_INSTANCE_ELEMENTS)
        return type_static_count(type);
    cannot_list(choice->enumerator);
    return -1;
}

// The inputs that are left out before each operand of the last `*xs`.
static bool choose_gaps(ParamChoice *choice) {
    const Pattern *call = choice->call->pattern;
    int given = call_operands(choice->enumerator, 0, call->operand_count).count -
                (call->op->operand_count - 1);
    for (int i = 0; i < given; i++)
        for (int64_t gaps = each_variation(choice->enumerator, 0, MAX_ADJACENT_GAPS, 0); gaps > 0;
             gaps--)
            add(choice, i + choice->list.count);
    return true;
}

// An integer parameter has one entry.
static bool choose_integers(ParamChoice *choice) {
    Enumerator *enumerator = choice->enumerator;
    const Bounds *bounds = &enumerator->bounds;
    if (current_stage(enumerator)->position == op_gaps_param(choice->call->pattern->op))
        return choose_gaps(choice);
    ParamRole role = choice->spec->role;
    bool is_alone =
        role == ROLE_ANY || role == ROLE_FLAG || role == ROLE_COUNT || role == ROLE_SHAPE;
    int64_t elements = is_alone ? 0 : find_operand(choice);
    int rank = choice->rank, count;
    IntegerRange range;
    if (elements < 0)
        return false;
    switch (role) {
    case ROLE_ANY:
        range_of(choice->spec, &range);
        if (may_be_axis(choice->call->pattern->op, choice->spec)) {
            range.low = min_i64(range.low, -bounds->max_rank);
            range.high = max_i64(range.high, bounds->max_rank - 1);
        }
        count = choice->spec->kind == PARAM_INT ? 1 : choose_length(choice, 0, bounds->max_rank);
        for (; count > 0; count--)
            add(choice, each_variation(enumerator, range.low, range.high, range.fallback));
        return true;
    case ROLE_FLAG:
        add(choice, each_between(enumerator, 0, 1));
        return true;
    case ROLE_COUNT:
        add(choice, each_between(enumerator, 0, bounds->max_size));
        return true;
    case ROLE_AXIS: // Some ops also take the rank itself.
    case ROLE_NEW_AXIS:
        add(choice, spell_axis(choice, each_between(enumerator, 0, rank), rank + 1));
        return true;
    case ROLE_AXIS_OR_INT:
        count = (int)max_i64(rank, MAX_BOUNDED_INTEGER);
        add(choice, each_variation(enumerator, -count, count, choice->spec->fallback.integer));
        return true;
    case ROLE_AXES:
        return choose_axes(choice, choose_length(choice, 0, rank), rank);
    case ROLE_NEW_AXES:
        count = choose_length(choice, 0, bounds->max_rank);
        return choose_axes(choice, count, rank + count);
    case ROLE_PERMUTATION:
        return choose_axes(choice, rank, rank);
    case ROLE_RESHAPE:
        choose_reshape(choice, elements);
        return true;
    case ROLE_SHAPE:
        choose_sizes(choice, bounds->min_size);
        return true;
    case ROLE_SPLIT:
        choose_split(choice);
        return true;
    case ROLE_BOUNDS:
    case ROLE_STEPS:
    case ROLE_PADS:
    case ROLE_PER_AXIS:
    case ROLE_WINDOW:
    case ROLE_WINDOW_EXTRA:
    case ROLE_WINDOW_PADS:
        return choose_per_axis(choice);
    case ROLE_CHOICE:
        break;
    }
    return cannot_list(enumerator);
}

// ---- Any parameter

static Attr choose_string(Enumerator *enumerator, const ParamSpec *spec) {
    const NameList *named = &enumerator->schedule->strings;
    int count = 0;
    while (spec->choices && spec->choices[count])
        count++;
    if (count > 0)
        return attr_string(spec->choices[each_between(enumerator, 0, count - 1)]);
    // The default comes last, unless it is one of those that are named.
    bool has_default = spec->fallback.kind == ATTR_STRING;
    for (int i = 0; has_default && i < named->count; i++)
        has_default = !string_equal(named->items[i], spec->fallback.string);
    int64_t index = each_between(enumerator, 0, max_i64(named->count + has_default - 1, 0));
    return index < named->count ? attr_string(named->items[index]) : spec->fallback;
}

static DType element_dtype(Enumerator *enumerator) {
    const Stage *stage = current_stage(enumerator);
    ValueVec operands = call_operands(enumerator, 0, stage->call->pattern->operand_count);
    bool is_element = stage->call->pattern->op->params[stage->position].kind == PARAM_ELEMENT;
    return is_element && operands.count > 0 ? operands.items[0]->type.dtype : DTYPE_FLOAT32;
}

static bool choose_by_kind(Enumerator *enumerator, const ParamSpec *spec, Attr *value) {
    const Stage *stage = current_stage(enumerator);
    ParamChoice choice = {enumerator, stage->call, .spec = spec};
    switch (spec->kind) {
    case PARAM_INT:
    case PARAM_INTS:
        if (!choose_integers(&choice))
            return false;
        *value = spec->kind == PARAM_INT && choice.list.count == 1
                     ? attr_int(choice.list.items[0])
                     : attr_ints(enumerator->builder.arena, choice.list.count, choice.list.items);
        return true;
    case PARAM_FLOAT: // Samples rise from one parameter to the next, as bounds must.
        *value = spec->fallback.kind == ATTR_FLOAT ? spec->fallback
                                                   : attr_float((stage->position + 1) / 8.0);
        return true;
    case PARAM_ELEMENT:
        *value = attr_int(1);
        return true;
    case PARAM_STRING:
        *value = choose_string(enumerator, spec);
        return true;
    case PARAM_DTYPE:
        *value = attr_dtype(each_dtype(enumerator, DTYPES_ALL, DTYPES_ALL));
        return true;
    case PARAM_FLOATS:
    case PARAM_TENSOR:
        break;
    }
    return cannot_list(enumerator);
}

// What the pattern or an equation leaves as the only choice; false if they leave it open.
static bool given_value(Enumerator *enumerator, const ParamSpec *spec, Attr *value) {
    static const DatumKind KINDS[PARAM_ELEMENT + 1] = {[PARAM_INT] = DATUM_INT,
                                                       [PARAM_INTS] = DATUM_LIST,
                                                       [PARAM_STRING] = DATUM_STRING,
                                                       [PARAM_DTYPE] = DATUM_DTYPE};
    const Stage *stage = current_stage(enumerator);
    const ScheduledParam *param = &stage->call->params[stage->position];
    const ScheduledCall *same = param->same_call;
    if (same) {
        *value = same->stage < enumerator->at
                     ? enumerator->built[same->index]->params[param->same_index]
                     : enumerator->chosen[same->params[param->same_index].stage];
        return true;
    }
    const ParamPattern *pattern = &stage->call->pattern->params[stage->position];
    const Expr *written = pattern->kind == PARAM_PATTERN_EQUAL ? pattern->value : NULL;
    if (stage->pattern && stage->pattern->kind == PATTERN_LITERAL && spec->kind != PARAM_INTS)
        written = stage->pattern->literal;
    Datum datum;
    if (!written && !dictated(enumerator, BUILTIN_VALUES, KINDS[spec->kind], &datum))
        return false;
    if (!written || closed_value(enumerator, written, &datum))
        *value = datum_to_attr(enumerator->builder.arena, spec, datum);
    if (value->kind == ATTR_NONE)
        cannot_list(enumerator);
    return true;
}

// The leaf of a parameter that the pattern gives as a tensor.
static bool add_input(Enumerator *enumerator, const ParamSpec *spec, Attr value) {
    const Stage *stage = current_stage(enumerator);
    Arena *arena = enumerator->builder.arena;
    const Tensor *contents = NULL;
    if (spec->kind == PARAM_INTS && value.kind == ATTR_INTS)
        contents = tensor_of_ints(arena, value.count, value.ints);
    else if (spec->kind == PARAM_INT && value.kind == ATTR_INT)
        contents = spec->role == ROLE_COUNT ? tensor_of_ints(arena, 1, &value.integer)
                                            : tensor_scalar_int(arena, DTYPE_INT64, value.integer);
    else if (spec->kind != PARAM_FLOAT && spec->kind != PARAM_ELEMENT)
        return cannot_list(enumerator);
    Type scalar = type_of_shape(arena, element_dtype(enumerator), 0, NULL);
    enumerator->frame[stage->slot] =
        datum_tensor(add_instance_leaf(enumerator, scalar, contents, -1));
    return true;
}

// A literal that stands for a list fills it.
static bool fill_with_literal(Enumerator *enumerator, Attr *value) {
    Datum literal;
    if (!closed_value(enumerator, current_stage(enumerator)->pattern->literal, &literal) ||
        literal.kind != DATUM_INT)
        return cannot_list(enumerator);
    int64_t *entries = NEW_ARRAY(enumerator->builder.arena, int64_t, value->count);
    for (int i = 0; i < value->count; i++)
        entries[i] = literal.integer.value;
    value->ints = entries;
    return value->count > 0;
}

bool choose_param(Enumerator *enumerator) {
    const Stage *stage = current_stage(enumerator);
    const Op *op = stage->call->pattern->op;
    const ParamSpec *spec = &op->params[stage->position];
    Attr *value = &enumerator->chosen[enumerator->at];
    *value = (Attr){0};
    if (!given_value(enumerator, spec, value)) {
        if (!stage->pattern &&
            (is_derived(op, stage->position) ||
             (may_stay_absent(op, stage->position) && !each_between(enumerator, 0, 1))))
            return true;
        if (!choose_by_kind(enumerator, spec, value))
            return false;
    }
    if (stage->pattern && stage->pattern->kind == PATTERN_LITERAL && value->kind == ATTR_INTS &&
        !fill_with_literal(enumerator, value))
        return false;
    return !stage->pattern || add_input(enumerator, spec, *value);
}

// ---- The words for it

// Returns the range of a parameter that is not covered in full, or NULL.
static const char *describe_param(const Stage *stage, Arena *arena, BoundsLegend *legend) {
    const Pattern *call = stage->call->pattern;
    const ParamSpec *spec = &call->op->params[stage->position];
    IntegerRange range;
    const char *fallback = NULL, *words = NULL;
    legend->has_lists |= spec->role == ROLE_SPLIT;
    if (call->params[stage->position].kind == PARAM_PATTERN_EQUAL ||
        stage->call->params[stage->position].same_call ||
        (!stage->pattern && is_derived(call->op, stage->position)))
        return NULL;
    if (stage->position == op_gaps_param(call->op)) {
        name_list_add(arena, &legend->defaults, "no input left out");
        return arena_format(arena, "0..%d inputs left out before each operand", MAX_ADJACENT_GAPS);
    }
    if (range_of(spec, &range)) {
        words = arena_format(arena, "%d..%d%s", (int)range.low, (int)range.high,
                             may_be_axis(call->op, spec) ? " or any axis" : "");
        fallback = arena_format(arena, "%s=%lld", spec->name, (long long)range.fallback);
    } else if (spec->role == ROLE_AXIS_OR_INT) {
        words = arena_format(arena, "an axis or %d..%d", -MAX_BOUNDED_INTEGER, MAX_BOUNDED_INTEGER);
        fallback = arena_format(arena, "%s=%lld", spec->name, (long long)spec->fallback.integer);
    } else if (spec->role == ROLE_BOUNDS) {
        words = "-size-1..size+1";
        fallback = "slices of whole axes";
    } else if (spec->role == ROLE_COUNT) {
        words = "0..largest size";
    } else if (spec->kind == PARAM_STRING && !spec->choices) {
        words = "each string that is named";
    } else if (param_is_axis(spec) && spec->kind == PARAM_INTS) {
        words = pattern_may_be_unknown(call, stage->position) ? "any constant" : NULL;
        fallback = "axes in ascending order";
    } else if (param_is_axis(spec) && !call->op->normalize) {
        words = "-rank-1..rank";
    } else if (spec->role == ROLE_RESHAPE) {
        fallback = "no 0 or -1 in a shape";
    }
    if (param_is_axis(spec) && !call->op->normalize)
        name_list_add(arena, &legend->defaults, "no negative axis");
    if (fallback)
        name_list_add(arena, &legend->defaults, fallback);
    return words ? arena_format(arena, "%s=%s", spec->name, words) : NULL;
}

void schedule_describe(const Schedule *schedule, Arena *arena, BoundsLegend *legend) {
    for (int i = 0; i < schedule->stages.count; i++)
        for (int k = 0; k < schedule->stages.items[i].equations.count; k++)
            legend->has_equations |=
                schedule->stages.items[i].equations.items[k].property != BUILTIN_DTYPE;
    for (int i = 0; i < schedule->calls.count; i++) {
        const ScheduledCall *call = schedule->calls.items[i];
        Text text = {.arena = arena};
        for (int k = 0; k < call->pattern->operand_count; k++)
            legend->has_lists |= call->pattern->operands[k].kind == PATTERN_RUN;
        for (int k = 0; k < call->pattern->op->param_count; k++) {
            int stage = call->params[k].stage;
            const char *words = stage == NO_STAGE
                                    ? NULL
                                    : describe_param(&schedule->stages.items[stage], arena, legend);
            if (words)
                text_format(&text, "%s%s", *text_string(&text) ? ", " : "", words);
        }
        if (*text_string(&text))
            name_list_add(
                arena, &legend->ranges,
                arena_format(arena, "%s(%s)", call->pattern->op->name, text_string(&text)));
    }
}

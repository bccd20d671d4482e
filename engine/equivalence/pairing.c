// Proposing pairs of values that may be equal, without running anything.
//
// The first model is in the joint graph before the second begins. When the second gives a node that
// is new, its ancestors lead back to values that both models have. Its partner, if it has one, is
// near those in the first model, has the same type, and lies behind as many matrix products. Each
// such candidate is handed to the core, and if none is equal, so are their transposes and reshapes.
//
// A comparison stops at the values that both models have, so it sees only a small window, and the
// time is linear in the layers. If only one side stopped at some value, the window is widened
// there.
#include "equivalence/pairing.h"

enum {
    MAX_ANCESTORS = 64,
    MAX_VISITS = 256,
    MAX_CANDIDATES = 12,
    MAX_SHARED_CANDIDATES = 3,
    MAX_LAYOUT_CANDIDATES = 4,
    MAX_WINDOW = 400, // Unfolded values.
    QUICK_WIDENINGS = 3,
    THOROUGH_WIDENINGS = 8,
    MAX_MISSES = 6,
    FEW_ELEMENTS = 64,
};

typedef VEC(JointValue *) JointValueVec;

Sighting *pairing_sighting(Pairing *pairing, const JointValue *value) {
    while (pairing->sightings.count <= value->value.id)
        PUSH(pairing->arena, pairing->sightings, NEW(pairing->arena, Sighting));
    return pairing->sightings.items[value->value.id];
}

static bool is_known(const JointValue *value) {
    return value->value.constant || value->value.elements;
}

JointValue *pairing_placed(const Pairing *pairing, int which, const Value *own) {
    const JointValue *value = pairing->placed[which][own->id];
    return value ? joint_value(&value->value) : NULL;
}

bool pairing_is_settled(Pairing *pairing, int which, const Value *own) {
    const JointValue *value = pairing_placed(pairing, which, own);
    return !value || is_known(value) || pairing_sighting(pairing, value)->sides == SIDE_BOTH;
}

// After a merge, the value that stays takes over what was known of the other.
static void note_merged(Pairing *pairing, JointValue *a, JointValue *b) {
    Sighting *gone = pairing_sighting(pairing, a->equal ? a : b);
    Sighting *kept = pairing_sighting(pairing, joint_value(&a->value));
    if (gone == kept)
        return;
    pairing->misses = 0;
    kept->sides |= gone->sides;
    for (int which = 0; which < 2; which++)
        kept->own[which] = kept->own[which] ? kept->own[which] : gone->own[which];
    for (int i = 0; i < gone->readers.count; i++)
        PUSH(pairing->arena, kept->readers, gone->readers.items[i]);
}

// ---- Comparing one pair

typedef struct PairTrial {
    Pairing *pairing;
    int pair, unfolded;
    JointValueVec stops;
} PairTrial;

// It is cheap to look through a view or a mask, and the two models often differ in them.
static bool is_transparent(const JointValue *value) {
    const Node *node = value->node->draft;
    return ((node->op->flags & OP_VIEW) && node->operand_count == 1) ||
           (node->op->id == OP_CAST && node->inputs[0]->type.dtype == DTYPE_BOOL) ||
           (node->op->id == OP_GATHER && node->inputs[1]->constant);
}

static bool stops_at(void *context, JointValue *value, int which) {
    PairTrial *trial = context;
    Pairing *pairing = trial->pairing;
    Sighting *sighting = pairing_sighting(pairing, value);
    bool stops = value->value.constant || (sighting->sides == SIDE_BOTH && !is_transparent(value));
    if (!stops || sighting->opened == trial->pair)
        return ++trial->unfolded > MAX_WINDOW;
    if (sighting->read != pairing->tries) {
        sighting->read = pairing->tries;
        sighting->read_by = 0;
        PUSH(pairing->arena, trial->stops, value);
    }
    sighting->read_by |= 1U << which;
    return true;
}

// Looks into the latest value that only one side stopped at. False if there is none.
static bool widen(PairTrial *trial) {
    Pairing *pairing = trial->pairing;
    const JointValue *best = NULL;
    bool best_is_lopsided = false;
    for (int i = 0; i < trial->stops.count; i++) {
        const JointValue *stop = trial->stops.items[i];
        bool lopsided = pairing_sighting(pairing, stop)->read_by != 3;
        bool wanted = stop->value.constant ? pairing->thorough && lopsided && stop->roundings > 0
                                           : pairing->thorough || lopsided;
        if (wanted && (!best || lopsided > best_is_lopsided ||
                       (lopsided == best_is_lopsided && stop->value.id > best->value.id))) {
            best = stop;
            best_is_lopsided = lopsided;
        }
    }
    if (best)
        pairing_sighting(pairing, best)->opened = trial->pair;
    return best && trial->unfolded <= MAX_WINDOW;
}

static bool compare(Pairing *pairing, JointValue *a, JointValue *b, Tactic tactic) {
    PairTrial trial = {pairing, .pair = ++pairing->pairs};
    tactic.stops_at = stops_at;
    tactic.context = &trial;
    tactic.solver = pairing->thorough;
    for (int left = pairing->thorough ? THOROUGH_WIDENINGS : QUICK_WIDENINGS;; left--) {
        pairing->tries++;
        trial.unfolded = trial.stops.count = 0;
        if (joint_merge_values(pairing->joint, a, b, &tactic)) {
            note_merged(pairing, a, b);
            return true;
        }
        if (left == 0 || tactic.composes || !widen(&trial))
            return false;
    }
}

static bool try_pair(Pairing *pairing, JointValue *a, JointValue *b, bool real) {
    a = joint_value(&a->value);
    b = joint_value(&b->value);
    if (a == b)
        return true;
    Type type = a->value.type;
    int64_t count = type_static_count(type);
    bool few = count > 1 && count <= FEW_ELEMENTS &&
               (pairing->thorough || dtype_in(type.dtype, DTYPES_INDEX));
    return joint_types_agree(pairing->joint, a, b) &&
           (compare(pairing, a, b, (Tactic){.real = real}) ||
            (real && pairing->thorough &&
             compare(pairing, a, b, (Tactic){.real = true, .composes = true})) ||
            (few && compare(pairing, a, b, (Tactic){.real = real, .by_element = true})));
}

static bool try_lists(Pairing *pairing, int count, Value *const *a, Value *const *b, bool real) {
    for (int i = 0; i < count; i++) {
        JointValue *x = joint_value(a[i]), *y = joint_value(b[i]);
        if (x != y &&
            !(x && y &&
              (try_pair(pairing, x, y, false) || (real && try_pair(pairing, x, y, true)))))
            return false;
    }
    return true;
}

static bool try_nodes(Pairing *pairing, JointNode *a, JointNode *b, bool real) {
    if (!joint_nodes_alike(a, b) ||
        !try_lists(pairing, a->draft->input_count, a->draft->inputs, b->draft->inputs, real))
        return false;
    for (int i = 0; i < a->draft->subgraph_count; i++)
        if (!try_lists(pairing, a->bodies[i].results.count, a->bodies[i].results.items,
                       b->bodies[i].results.items, real))
            return false;
    if (!joint_merge_nodes(pairing->joint, a, b))
        return false;
    for (int i = 0; i < a->draft->output_count; i++)
        note_merged(pairing, a->results[i], b->results[i]);
    return true;
}

// ---- Finding candidates

// Its inputs, and the results of its bodies.
static JointValueVec operands_of(Arena *arena, const JointNode *node) {
    JointValueVec operands = {0};
    for (int i = 0; i < node->draft->input_count; i++)
        if (node->draft->inputs[i])
            PUSH(arena, operands, joint_value(node->draft->inputs[i]));
    for (int i = 0; i < node->draft->subgraph_count; i++)
        for (int k = 0; k < node->bodies[i].results.count; k++)
            PUSH(arena, operands, joint_value(node->bodies[i].results.items[k]));
    return operands;
}

static void visit(Pairing *pairing, Arena *arena, JointValueVec *queue, JointValue *value) {
    Sighting *sighting = pairing_sighting(pairing, value);
    if (sighting->visit != pairing->visits)
        PUSH(arena, *queue, value);
    sighting->visit = pairing->visits;
}

// The deepest of the first model's values that a node of the second is computed from. None if it is
// far from them, as it is after a piece that stays open.
static JointValueVec shared_ancestors(Pairing *pairing, Arena *arena, const JointNode *node) {
    JointValueVec queue = {0}, roots = {0};
    int deepest = -1, walked = 0;
    pairing->visits++;
    for (int next = 0; node || next < queue.count; node = NULL) {
        JointValue *value = node ? NULL : queue.items[next++];
        const Sighting *sighting = value ? pairing_sighting(pairing, value) : NULL;
        if (sighting && (sighting->sides & SIDE_FIRST)) {
            int depth = is_known(value) ? 0 : 1 + sighting->level;
            roots.count = depth > deepest ? 0 : roots.count;
            deepest = depth > deepest ? depth : deepest;
            if (depth == deepest)
                PUSH(arena, roots, value);
        } else if (node || (value->node && !is_known(value))) {
            if (++walked > MAX_ANCESTORS)
                return (JointValueVec){0};
            JointValueVec operands = operands_of(arena, node ? node : value->node);
            for (int i = 0; i < operands.count; i++)
                visit(pairing, arena, &queue, operands.items[i]);
        }
    }
    return roots;
}

// The first model's values around the roots, the nearest first, up to a level.
static JointValueVec neighbours(Pairing *pairing, Arena *arena, JointValueVec roots, int level) {
    JointValueVec queue = {0};
    pairing->visits++;
    for (int i = 0; i < roots.count; i++)
        visit(pairing, arena, &queue, roots.items[i]);
    int least = roots.count ? pairing_sighting(pairing, roots.items[0])->level : 0;
    for (int next = 0; next < queue.count && queue.count < MAX_VISITS; next++) {
        JointValue *value = queue.items[next];
        const Sighting *sighting = pairing_sighting(pairing, value);
        for (int i = 0; i < sighting->readers.count && i < MAX_VISITS; i++) {
            JointValue *result = joint_value(&sighting->readers.items[i]->results[0]->value);
            if (!is_known(result) && pairing_sighting(pairing, result)->level <= level)
                visit(pairing, arena, &queue, result);
        }
        JointValueVec operands = value->node ? operands_of(arena, value->node) : (JointValueVec){0};
        for (int i = 0; i < operands.count; i++)
            if (!is_known(operands.items[i]) &&
                pairing_sighting(pairing, operands.items[i])->level >= least)
                visit(pairing, arena, &queue, operands.items[i]);
    }
    return queue;
}

// Those that the second model does not have yet come first.
static JointValueVec candidates_among(Pairing *pairing, Arena *arena, JointValueVec near,
                                      const JointNode *node) {
    const JointValue *own = node->results[0];
    int level = pairing_sighting(pairing, own)->level;
    JointValueVec candidates = {0};
    for (int shared = 0; shared < 2; shared++) {
        int room = shared ? MAX_SHARED_CANDIDATES : MAX_CANDIDATES;
        for (int i = 0; i < near.count && room > 0; i++) {
            JointValue *value = near.items[i];
            const Sighting *sighting = pairing_sighting(pairing, value);
            if (!value->equal && sighting->level == level &&
                (sighting->sides == SIDE_BOTH) == shared &&
                (node->understood ? joint_types_agree(pairing->joint, value, own)
                                  : value->node && joint_nodes_alike(value->node, node))) {
                PUSH(arena, candidates, value);
                room--;
            }
        }
    }
    return candidates;
}

// Every candidate is tried bit for bit before any is tried over the reals.
static bool try_candidates(Pairing *pairing, JointValueVec candidates, JointNode *node) {
    for (int real = 0; real < 2; real++)
        for (int i = 0; i < candidates.count; i++)
            if (node->understood ? try_pair(pairing, candidates.items[i], node->results[0], real)
                                 : try_nodes(pairing, candidates.items[i]->node, node, real))
                return true;
    return false;
}

// The order of the axes of `from` that gives the shape of `to`; false if there is none.
static bool find_permutation(Type from, Type to, int64_t *perm) {
    uint64_t taken = 0;
    for (int axis = 0; axis < to.rank && from.rank == to.rank; axis++) {
        int source = 0;
        while (source < from.rank &&
               ((taken >> source & 1U) || !dim_same(from.dims[source], to.dims[axis])))
            source++;
        if (source == from.rank)
            return false;
        taken |= UINT64_C(1) << (perm[axis] = source);
    }
    return from.rank == to.rank;
}

// The second model may keep its tensors in another layout for a long way.
static bool try_other_layouts(Pairing *pairing, JointValueVec near, JointValue *own) {
    Type type = own->value.type;
    int level = pairing_sighting(pairing, own)->level, room = MAX_LAYOUT_CANDIDATES;
    for (int i = 0; i < near.count && room > 0; i++) {
        JointValue *value = near.items[i];
        Sighting *sighting = pairing_sighting(pairing, value);
        int64_t perm[MAX_RANK];
        if (value->equal || sighting->sides != SIDE_FIRST || sighting->level != level ||
            !value->node || value->node->draft->op != own->node->draft->op ||
            value->value.type.dtype != type.dtype || type_same(value->value.type, type))
            continue;
        bool permutes = find_permutation(value->value.type, type, perm);
        JointValue *view = joint_view(pairing->joint, value, permutes ? perm : NULL, type);
        if (!view)
            continue;
        room--;
        *pairing_sighting(pairing, view) = (Sighting){.sides = SIDE_FIRST, .level = level};
        if (try_pair(pairing, view, own, false) || try_pair(pairing, view, own, true)) {
            sighting->sides = SIDE_BOTH;
            return true;
        }
    }
    return false;
}

// An op that only the first model has may repeat what the one before it did, as a second Relu does.
static bool merge_repeat(Pairing *pairing, JointValue *value) {
    Sighting *sighting = pairing_sighting(pairing, value);
    const Node *node = value->node ? value->node->draft : NULL;
    if (!node || value->equal || sighting->sides != SIDE_FIRST || sighting->no_repeat ||
        !(node->op->flags & OP_ELEMENTWISE))
        return false;
    for (int i = 0; i < node->operand_count; i++) {
        JointValue *operand = joint_value(node->inputs[i]);
        if (pairing_sighting(pairing, operand)->sides != SIDE_BOTH || !operand->node ||
            operand->node->draft->op != node->op || is_known(operand))
            continue;
        sighting->no_repeat = true;
        for (int real = 0; real < 2; real++) {
            pairing_sighting(pairing, operand)->opened = pairing->pairs + 1;
            if (try_pair(pairing, operand, value, real))
                return true;
        }
    }
    return false;
}

static void propose(Pairing *pairing, JointNode *node) {
    Arena scratch = {0};
    int level = pairing_sighting(pairing, node->results[0])->level;
    JointValueVec near =
        neighbours(pairing, &scratch, shared_ancestors(pairing, &scratch, node), level);
    JointValueVec candidates = candidates_among(pairing, &scratch, near, node);
    if (!try_candidates(pairing, candidates, node) &&
        (!node->understood || is_transparent(node->results[0]) ||
         !try_other_layouts(pairing, near, node->results[0]))) {
        bool simpler = false;
        for (int i = 0; i < near.count; i++)
            simpler |= merge_repeat(pairing, near.items[i]);
        if (simpler)
            try_candidates(pairing, candidates, node);
    }
    arena_free(&scratch);
}

// ---- Following the walk

static void added(void *context, JointNode *node, ModelSide side) {
    Pairing *pairing = context;
    if (node->draft->output_count == 0)
        return;
    JointValue *first = node->results[0];
    bool is_new =
        first->node == node && !is_known(first) && !pairing_sighting(pairing, first)->sides;
    Arena scratch = {0};
    JointValueVec operands = operands_of(&scratch, node);
    int level = 0;
    for (int i = 0; i < operands.count; i++) {
        Sighting *operand = pairing_sighting(pairing, operands.items[i]);
        operand->sides |= side;
        level = operand->level > level ? operand->level : level;
        if (is_new && side == SIDE_FIRST)
            PUSH(pairing->arena, operand->readers, node);
    }
    arena_free(&scratch);
    level += !node->understood || (node->draft->op->flags & OP_CONTRACTS);
    for (int i = 0; i < node->draft->output_count; i++) {
        Sighting *result = pairing_sighting(pairing, joint_value(&node->results[i]->value));
        result->sides |= side;
        result->level = is_new ? level : result->level;
    }
    if (is_new && side == SIDE_SECOND)
        propose(pairing, node);
}

void pairing_insist(Pairing *pairing, const Value *const own[2], JointValue *const values[2]) {
    JointValue *a = joint_value(&values[0]->value), *b = joint_value(&values[1]->value);
    bool merged = false;
    pairing->thorough = pairing->request->effort != EFFORT_QUICK;
    for (int real = 0; real < 2 && !merged; real++)
        merged =
            try_pair(pairing, a, b, real) || (a->node && b->node && !b->node->understood &&
                                              try_nodes(pairing, a->node, b->node, real) &&
                                              joint_value(&a->value) == joint_value(&b->value));
    pairing->thorough = false;
    pairing->misses += !merged;
    if (merged || pairing->request->effort != EFFORT_DIAGNOSE)
        return;
    pairing->stays_open(pairing, own[0], own[1]);
    joint_assume(pairing->joint, a, b);
    if (a->equal || b->equal)
        note_merged(pairing, a, b);
}

static void placed(void *context, const Value *own, JointValue *value, ModelSide side) {
    Pairing *pairing = context;
    const ProofRequest *request = pairing->request;
    int which = side == SIDE_SECOND;
    Sighting *sighting = pairing_sighting(pairing, value);
    sighting->sides |= side;
    sighting->own[which] = sighting->own[which] ? sighting->own[which] : own;
    pairing->placed[which][own->id] = value;
    if (own->producer && own->output_index == 0 && request->progress)
        request->progress(request->context, ++pairing->done, pairing->all);
    const Value *twin = which && request->twins ? request->twins[own->id] : NULL;
    JointValue *other = twin ? pairing_placed(pairing, 0, twin) : NULL;
    // After a piece that stays open, each twin would fail in a larger window than the last.
    if (other && pairing->misses < MAX_MISSES && sighting->sides == SIDE_SECOND &&
        !is_known(value) && !is_known(other) &&
        pairing_sighting(pairing, other)->sides == SIDE_FIRST &&
        joint_types_agree(pairing->joint, other, value))
        pairing_insist(pairing, (const Value *[]){twin, own}, (JointValue *[]){other, value});
}

Guide pairing_guide(Pairing *pairing) {
    return (Guide){added, placed, pairing};
}

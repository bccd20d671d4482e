// Checking one write, in two walks over the views that have been chosen.
//
// The first walk goes from the write's target back through views to the values that own its
// storage, and maps the written region at each view. The second goes forwards from that storage to
// every value that holds a part of the region. The write is refused if one of those values must
// keep its contents. Otherwise each of their readers is ordered before the write, which fails if it
// would close a cycle.
//
// A new view joins groups of values, which are kept in a union-find structure. It may expose more
// readers to the writes into those groups, so these writes are checked again.
#include "passes/inplace/alias.h"

#include "base/checked.h"
#include "ir/hints.h"

// What one variant may cost, in values and readers visited. It keeps the pass linear.
enum { MAX_VISITS = 2048 };

typedef struct WriterLink {
    const Node *node;
    struct WriterLink *next;
} WriterLink;

// Union-find, with the writes into each group.
struct AliasGroup {
    AliasGroup *parent;
    WriterLink *first, *last;
};

// Part of a value. `whole` stands for all of it, also where its sizes are not known.
typedef struct ValuePart {
    const Value *value;
    bool whole;
    Region region;
} ValuePart;

typedef VEC(ValuePart) ValuePartVec;

typedef struct Check {
    Aliases *aliases;
    const Node *writer;
    int result; // Of the writer, whose write is being checked.
    int visits;
    Hazard hazard;
} Check;

Aliases aliases_new(Arena *arena, const Model *model, Builder *builder, Ordering *ordering) {
    return (Aliases){.builder = builder,
                     .ordering = ordering,
                     .regions = {builder, {.arena = arena}},
                     .groups = NEW_ARRAY(arena, AliasGroup, model->value_limit)};
}

static AliasGroup *group_of(const Aliases *aliases, const Value *value) {
    AliasGroup *group = &aliases->groups[value->id];
    for (; group->parent; group = group->parent)
        if (group->parent->parent)
            group->parent = group->parent->parent;
    return group;
}

static void add_writers(AliasGroup *group, WriterLink *first, WriterLink *last) {
    if (!first)
        return;
    *(group->last ? &group->last->next : &group->first) = first;
    group->last = last;
}

static const char *name_of(const Value *value) {
    return value->name ? value->name : "";
}

// Returns whether the check goes on, as it does past a hazard that is to be overlooked.
static bool refuse(Check *check, Hazard hazard, const char *format, const char *name) {
    if (check->aliases->overlooked >> hazard & 1)
        return true;
    Builder *builder = check->aliases->builder;
    fail(builder->error, STATUS_INVALID, format, name);
    fail_within(builder->error, STATUS_INVALID, "the write of '%s'", node_label(check->writer));
    check->hazard = hazard;
    return false;
}

static bool charge(Check *check, int visits) {
    check->visits += visits;
    return check->visits <= MAX_VISITS ||
           refuse(check, HAZARD_LIMIT, "%sit has too many aliases or readers to follow", "");
}

static bool spell_out(Arena *arena, ValuePart *part) {
    int64_t dims[MAX_RANK];
    if (part->whole && type_static_shape(part->value->type, dims))
        *part = (ValuePart){part->value, false, region_whole(arena, part->value->type.rank, dims)};
    return !part->whole;
}

static bool keeps_every_element(const Node *node) {
    int id = node->op->id;
    return id == OP_IDENTITY || id == OP_RESHAPE || id == OP_TRANSPOSE || id == OP_REVERSE;
}

// Tracing one output of a Split builds the Slices of all of them.
static int cost_of_outputs(const Node *view) {
    enum { OUTPUTS_PER_VISIT = 16 };
    return (int)min_i64((int64_t)view->output_count * view->output_count / OUTPUTS_PER_VISIT,
                        MAX_VISITS);
}

// Appends the parts of a view's operands that a part of its result is.
static bool climb(Check *check, ValuePart part, ValuePartVec *pending) {
    Builder *builder = check->aliases->builder;
    const Node *view = part.value->producer;
    if (part.whole && keeps_every_element(view)) {
        PUSH(builder->arena, *pending, (ValuePart){.value = view->inputs[0], .whole = true});
        return charge(check, 1);
    }
    int64_t volume = 0;
    for (int i = 0; i < view->operand_count; i++) {
        ValuePart above = {.value = view->inputs[i]};
        if (!is_viewed(view, i))
            continue;
        if (!charge(check, 1 + i / 16 + cost_of_outputs(view)))
            return false;
        if (!spell_out(builder->arena, &part) ||
            !region_backward(&check->aliases->regions, view, i, part.value->output_index,
                             part.region, &above.region))
            return refuse(check, HAZARD_LIMIT, "its target cannot be traced through '%s'",
                          node_label(view));
        volume += region_volume(above.region);
        if (above.region.boxes.count)
            PUSH(builder->arena, *pending, above);
    }
    return volume == region_volume(part.region) ||
           refuse(check, HAZARD_REPEATS,
                  "its target holds a repeated element or a border from '%s'", node_label(view));
}

static bool is_view(const Value *value) {
    return value->producer && value->producer->variant && !value->producer->variant->modifies;
}

bool is_carried_over(const Node *node, const Variant *variant, int result) {
    const Value *target = node->inputs[variant_target(variant, result)];
    const Use *use = target->flags & VALUE_CARRIED ? node->outputs[result]->uses : NULL;
    for (; use; use = use->next)
        if (node_is_results(use->node) &&
            use->node->graph->ports[use - use->node->uses].carried_to == target)
            return true;
    return false;
}

static bool is_read_only(const Check *check, const Value *root) {
    return root->flags & VALUE_CARRIED
               ? !is_carried_over(check->writer, check->writer->variant, check->result)
               : root->constant || root->initial;
}

// The storage that the target is made of.
static bool find_roots(Check *check, const Value *target, ValuePartVec *roots) {
    Arena *arena = check->aliases->builder->arena;
    ValuePartVec pending = {0};
    PUSH(arena, pending, (ValuePart){.value = target, .whole = true});
    while (pending.count) {
        ValuePart part = pending.items[--pending.count];
        if (is_view(part.value)) {
            if (!climb(check, part, &pending))
                return false;
            continue;
        }
        bool twice = !part.whole && region_repeats(part.region);
        for (int i = 0; i < roots->count && !twice; i++)
            twice = roots->items[i].value == part.value &&
                    (part.whole || roots->items[i].whole ||
                     regions_overlap(roots->items[i].region, part.region));
        if (twice && !refuse(check, HAZARD_REPEATS, "its target holds an element of '%s' twice",
                             name_of(part.value)))
            return false;
        if (is_read_only(check, part.value) &&
            !refuse(check, HAZARD_READ_ONLY, "it would change the constant or weight '%s'",
                    name_of(part.value)))
            return false;
        PUSH(arena, *roots, part);
    }
    return true;
}

// Appends the parts of a view's results that hold a part of its operand. If the view cannot be
// mapped, all of them are taken to.
static void descend(Check *check, ValuePart part, const Node *view, int operand,
                    ValuePartVec *pending) {
    Builder *builder = check->aliases->builder;
    for (int i = 0; i < view->output_count; i++) {
        ValuePart below = {.value = view->outputs[i]};
        below.whole =
            (part.whole && keeps_every_element(view)) || !spell_out(builder->arena, &part) ||
            !region_forward(&check->aliases->regions, view, operand, i, part.region, &below.region);
        if (below.whole || below.region.boxes.count)
            PUSH(builder->arena, *pending, below);
    }
}

// Bringing such a reader forward would undo the order that keeps a training graph small.
static bool is_of_later_pass(const Ordering *ordering, const Node *reader, const Node *writer) {
    bool repeats = hints_get(reader->hints, HINT_REPEATED).kind != ATTR_NONE;
    bool apart = repeats || reader->slice != writer->slice ||
                 (reader->flags & ~writer->flags & NODE_BACKWARD);
    const Value *target = writer->inputs[writer->variant->operand];
    return apart && !(target->flags & VALUE_CARRIED) &&
           ordering->steps.items[ordering_index(ordering, reader)].position >
               ordering->steps.items[ordering_index(ordering, writer)].position;
}

static bool order_reader(Check *check, const Node *reader) {
    Aliases *aliases = check->aliases;
    if (aliases->overlooked >> HAZARD_ORDER & 1)
        return true;
    Ordering *ordering = aliases->ordering;
    if (is_of_later_pass(ordering, reader, check->writer))
        return refuse(check, HAZARD_CYCLE, "'%s' needs the old contents in a later pass",
                      node_label(reader));
    Ordered ordered =
        ordering_require(ordering, aliases->builder->arena, ordering_index(ordering, reader),
                         ordering_index(ordering, check->writer));
    if (ordered == ORDER_CYCLE)
        return refuse(check, HAZARD_CYCLE, "'%s' needs the old contents, and cannot run first",
                      node_label(reader));
    return ordered == ORDERED ||
           refuse(check, HAZARD_LIMIT, "'%s' needs the old contents much later",
                  node_label(reader));
}

static bool protect_readers(Check *check, ValuePart part, ValuePartVec *pending) {
    if (part.value->use_count > MAX_VISITS && !charge(check, part.value->use_count))
        return false;
    for (const Use *use = part.value->uses; use; use = use->next) {
        const Node *reader = use->node;
        int input = (int)(use - reader->uses);
        bool safe = charge(check, 1 + input / 16 +
                                      (is_viewed(reader, input) ? cost_of_outputs(reader) : 0));
        if (reader == check->writer)
            safe =
                safe && (input == variant_target(reader->variant, check->result) ||
                         refuse(check, HAZARD_OPERAND, "its other operand '%s' overlaps its target",
                                name_of(part.value)));
        else if (node_is_results(reader) && !reader->graph->owner)
            safe = safe && refuse(check, HAZARD_OUTPUT, "it would change the output '%s'",
                                  reader->graph->ports[input].name);
        else if (variant_overwrites(reader->variant, input))
            safe = safe && refuse(check, HAZARD_CYCLE, "'%s' overwrites the same elements",
                                  node_label(reader));
        else
            safe = safe && order_reader(check, reader);
        if (!safe)
            return false;
        if (is_viewed(reader, input))
            descend(check, part, reader, input, pending);
    }
    return true;
}

static bool check_write(Check *check, const Node *writer) {
    check->writer = writer;
    for (check->result = 0; check->result < variant_write_count(writer->variant); check->result++) {
        ValuePartVec pending = {0};
        if (!find_roots(check, writer->inputs[variant_target(writer->variant, check->result)],
                        &pending))
            return false;
        while (pending.count) {
            ValuePart part = pending.items[--pending.count];
            if (!protect_readers(check, part, &pending))
                return false;
        }
    }
    return true;
}

// The groups that a view joins, once each.
typedef VEC(AliasGroup *) GroupVec;

static GroupVec joined_groups(const Aliases *aliases, const Node *view) {
    Table seen = {.arena = aliases->builder->arena};
    GroupVec groups = {0};
    for (int i = -view->output_count; i < view->operand_count; i++) {
        AliasGroup *group = i < 0                ? group_of(aliases, view->outputs[-1 - i])
                            : is_viewed(view, i) ? group_of(aliases, view->inputs[i])
                                                 : NULL;
        if (group && pointer_set_add(&seen, group))
            PUSH(seen.arena, groups, group);
    }
    return groups;
}

static bool open_view(Check *check, const Node *view) {
    GroupVec groups = joined_groups(check->aliases, view);
    for (int i = 0; i < groups.count; i++)
        for (const WriterLink *writer = groups.items[i]->first; writer; writer = writer->next)
            if (!check_write(check, writer->node))
                return false;
    for (int i = 1; i < groups.count; i++) {
        groups.items[i]->parent = groups.items[0];
        add_writers(groups.items[0], groups.items[i]->first, groups.items[i]->last);
    }
    return true;
}

static bool open_write(Check *check, const Node *node) {
    if (!check_write(check, node))
        return false;
    for (int i = 0; i < variant_write_count(node->variant); i++) {
        WriterLink *writer = NEW(check->aliases->ordering->arena, WriterLink);
        writer->node = node;
        const Value *target = node->inputs[variant_target(node->variant, i)];
        add_writers(group_of(check->aliases, target), writer, writer);
    }
    return true;
}

Hazard aliases_try(Aliases *aliases, Node *node, const Variant *variant) {
    Check check = {.aliases = aliases};
    int edges = aliases->ordering->edges.count;
    node->variant = variant;
    if (variant->modifies ? open_write(&check, node) : open_view(&check, node))
        return HAZARD_NONE;
    node->variant = NULL;
    ordering_retract(aliases->ordering, edges);
    return check.hazard;
}

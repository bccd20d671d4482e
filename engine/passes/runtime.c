// Judges nodes by a runtime's `accept` items.
//
// The matcher finds the ways in which an item's pattern fits a node, and the clauses are run here,
// one at a time: a `where` that fails ends the attempt, while a `when` is only noted as a limit.
// The best attempt of any item stands, so items add up.
//
// Patterns cannot judge every node. Its op may have no item or no definition, and a `where` may be
// undecided. Then the items that name the op by a string decide, or else those for its whole
// domain.
#include "passes/runtime.h"

#include "matching/matcher.h"
#include "onnx/onnx.h"
#include "onnx/opsets/aliases.h"
#include "onnx/opsets/spelling.h"
#include "onnx/opsets/stand_in.h"
#include "onnx/proto/origin.h"

#define STANDARD_OPS "ai.onnx.*"

// A user's copy of a library file takes its place.
static bool is_replaced(const Library *library, const Rule *item) {
    for (int i = library->accepts.count - 1; i >= 0 && !library->accepts.items[i]->shipped; i--) {
        const Rule *own = library->accepts.items[i];
        if (item->shipped && string_equal(own->name, item->name) &&
            (string_ends_with(own->file, strchr(item->file, '/')) ||
             string_equal(own->file, strchr(item->file, '/') + 1)))
            return true;
    }
    return false;
}

RuntimeSpec *runtime_new(Arena *arena, const Library *library, const char *name, bool is_target) {
    RuntimeSpec runtime = {name, is_target, .by_op.arena = arena, .by_name.arena = arena};
    for (int i = 0; i < library->accepts.count; i++) {
        const Rule *item = library->accepts.items[i];
        if (string_equal(item->name, name) && !is_replaced(library, item))
            PUSH(arena, runtime.items, item);
    }
    return runtime.items.count || !is_target ? COPY_ARRAY(arena, RuntimeSpec, &runtime, 1) : NULL;
}

NameList runtime_names(Arena *arena, const Library *library) {
    NameList names = {0};
    for (int i = 0; i < library->accepts.count; i++)
        name_list_add(arena, &names, library->accepts.items[i]->name);
    return names;
}

void runtime_allow_ops(RuntimeSpec *runtime, Model *model) {
    for (int i = 0; i < runtime->items.count && runtime->is_target; i++) {
        const Rule *item = runtime->items.items[i];
        for (int k = 0; k < item->case_count; k++) {
            const Op *op =
                item->cases ? item->cases[k].roots->op : op_named(model->ops, item->tags[k]);
            if (op && op->domain)
                spelling_allow_op(model, op);
        }
    }
}

// ---- Finding the cases

typedef struct ItemCase {
    const Rule *item;
    const RuleCase *rule_case;
} ItemCase;

typedef VEC(ItemCase) ItemCases;

// Those whose pattern is a call of `op`, or with none, the string `name`.
static ItemCases *find_cases(RuntimeSpec *runtime, const Op *op, const char *name) {
    Arena *arena = runtime->by_op.arena;
    ItemCases *cases = NEW(arena, ItemCases);
    for (int i = 0; i < runtime->items.count; i++) {
        const Rule *item = runtime->items.items[i];
        for (int k = 0; k < item->case_count; k++) {
            // A user's op may have got a prime since its item was compiled.
            if (*item->tags[k] != *name ||
                (!(op && item->cases) && !string_equal(item->tags[k], name)))
                continue;
            const RuleCase *rule_case = rule_case_at(arena, item, k);
            if (rule_case->roots->op == op)
                PUSH(arena, *cases, (ItemCase){item, rule_case});
        }
    }
    return cases;
}

static const ItemCases *cases_for_op(RuntimeSpec *runtime, const Op *op) {
    void **slot = pointer_slot(&runtime->by_op, op);
    return *slot ? *slot : (*slot = find_cases(runtime, op, op->name));
}

static const ItemCases *cases_for_name(RuntimeSpec *runtime, const char *name) {
    ItemCases *cases = map_get(&runtime->by_name, name);
    if (!cases) {
        cases = find_cases(runtime, NULL, name);
        *map_slot(&runtime->by_name, arena_format(runtime->by_name.arena, "%s", name)) = cases;
    }
    return cases;
}

bool runtime_has_op(RuntimeSpec *runtime, const Op *op) {
    return cases_for_op(runtime, op)->count > 0;
}

// ---- Running them

typedef struct Hearing {
    Builder *builder;
    Setting setting;
    Judgement best;
    int progress; // How far the best attempt came.
} Hearing;

static void offer(Hearing *hearing, Judgement judgement, int progress) {
    if (judgement.fit < hearing->best.fit ||
        (judgement.fit == hearing->best.fit && progress <= hearing->progress))
        return;
    hearing->best = judgement;
    hearing->progress = progress;
}

static bool run_clauses(void *context, const Match *match) {
    Hearing *hearing = context;
    Builder *builder = hearing->builder;
    Interpreter in = {
        .builder = builder, .slots = (Datum *)match->slots, .setting = hearing->setting};
    const Expr *body = rule_body(match->rule_case);
    Judgement judgement = {.fit = FIT_FULL};
    int held = 0;
    for (int i = 0; i < body->arg_count - 1 && judgement.fit >= FIT_LIMITED; i++) {
        const Expr *clause = &body->args[i];
        Outcome outcome = interpret(
            &in, &(Expr){.kind = EXPR_BLOCK, .arg_count = 1, .args = clause}, &(Datum){0});
        held += outcome == OUTCOME_VALUE;
        if (outcome == OUTCOME_VALUE)
            continue;
        bool is_undecided = outcome == OUTCOME_UNDECIDED;
        judgement.fit = clause->kind == EXPR_WHEN ? FIT_LIMITED
                        : is_undecided            ? FIT_UNDECIDED
                                                  : FIT_REFUSED;
        if (judgement.fit != FIT_LIMITED)
            judgement.objections.count = 0;
        PUSH(builder->arena, judgement.objections,
             (Objection){match->rule, clause->kind == EXPR_LET ? clause->span : clause->args->span,
                         is_undecided,
                         in.was_false
                             ? NULL
                             : arena_format(builder->arena, "%s", builder->error->message)});
    }
    offer(hearing, judgement, judgement.fit == FIT_LIMITED ? -judgement.objections.count : held);
    return judgement.fit == FIT_FULL;
}

static void note_miss(void *context, const Miss *miss) {
    enum { BEFORE_ANY_CLAUSE = INT32_MIN };
    Hearing *hearing = context;
    Arena *arena = hearing->builder->arena;
    Judgement judgement = {.fit = FIT_REFUSED};
    PUSH(arena, judgement.objections,
         (Objection){miss->rule, miss->span, false, arena_format(arena, "%s", miss->reason)});
    offer(hearing, judgement, BEFORE_ANY_CLAUSE + miss->progress);
}

// `node` is NULL for cases that are strings.
static Judgement hear(const ItemCases *cases, Builder *builder, Setting setting, const Node *node) {
    Builder own = *builder;
    own.opset_limit = 0;
    Hearing hearing = {.builder = &own, .setting = setting};
    MatchVisitor visitor = {.matched = run_clauses, .missed = note_miss, .context = &hearing};
    for (int i = 0; i < cases->count && hearing.best.fit != FIT_FULL; i++) {
        ItemCase one = cases->items[i];
        if (node)
            matcher_run_case(one.item, one.rule_case, &own, (Node *)node, &visitor);
        else
            run_clauses(&hearing,
                        &(Match){.rule = one.item,
                                 .rule_case = one.rule_case,
                                 .slots = NEW_ARRAY(own.arena, Datum, one.rule_case->slot_count)});
    }
    return hearing.best;
}

Judgement runtime_judge(RuntimeSpec *runtime, Builder *builder, Setting setting, const Node *node) {
    return hear(cases_for_op(runtime, node->op), builder, setting, node);
}

// As in "Loop" and "com.microsoft.Gelu".
static const char *name_in_file(Arena *arena, const Model *model, const Node *node) {
    const Op *op = node->op;
    if (node->opaque)
        return node->opaque->op;
    const Alias *alias = alias_of_op(op);
    if (alias && (alias_is_in(alias, model->opset) || !op->domain))
        return alias->name;
    const char *name = op->file_name ? op->file_name : op->name;
    return op->domain ? arena_format(arena, "%s.%s", op->domain, name) : name;
}

Judgement runtime_judge_fully(RuntimeSpec *runtime, Builder *builder, const Model *model, int opset,
                              const Node *node) {
    Setting setting = {.opset = opset, .asked = runtime->is_target};
    Judgement judgement = runtime_judge(runtime, builder, setting, node);
    if (judgement.fit != FIT_UNNAMED && judgement.fit != FIT_UNDECIDED)
        return judgement;
    const char *name = name_in_file(builder->arena, model, node), *dot = strrchr(name, '.');
    const ItemCases *cases = cases_for_name(runtime, name);
    // A call that could not be inlined may hold any op.
    if (!cases->count &&
        (!dot || (node->opaque && string_equal(node->opaque->reason, CALLS_FUNCTION))))
        cases = cases_for_name(runtime, STANDARD_OPS);
    else if (!cases->count)
        cases = cases_for_name(runtime,
                               arena_format(builder->arena, "%.*s.*", (int)(dot - name), name));
    return cases->count ? hear(cases, builder, setting, NULL) : judgement;
}

int runtime_nearest_opset(RuntimeSpec *runtime, Builder *builder, int opset) {
    const ItemCases *cases = cases_for_name(runtime, STANDARD_OPS);
    for (int near = opset > LAST_SURVEYED_OPSET ? LAST_SURVEYED_OPSET : opset; near >= OLDEST_OPSET;
         near--)
        if (hear(cases, builder, (Setting){.opset = near}, NULL).fit >= FIT_LIMITED)
            return near;
    return opset;
}

// ---- Saying why

const char *objection_text(Arena *arena, Objection objection) {
    const Rule *item = objection.item;
    const char *text = rule_excerpt(arena, item, objection.span);
    int line = rule_line(item, objection.span);
    if (!objection.reason)
        return arena_format(arena, "`%s` is false (%s:%d)", text, item->file, line);
    return arena_format(arena, "at `%s` (%s:%d), %s", text, item->file, line, objection.reason);
}

const char *node_use_text(Arena *arena, const Node *node) {
    enum { MOST_SHOWN = 3 };
    Text text = {.arena = arena};
    text_add(&text, node_op_name(node));
    for (int i = 0; i < node->operand_count && i <= MOST_SHOWN && !node->opaque; i++)
        text_format(&text, "%s%s", i ? ", " : " of ",
                    i < MOST_SHOWN ? type_string(arena, node->inputs[i]->type) : "...");
    return text_string(&text);
}

bool runtime_accepts(RuntimeSpec *runtime, Builder *builder, const Model *model, const Node *node) {
    Arena *arena = builder->arena;
    Builder own = *builder;
    own.opset_limit = 0;
    NodeVec written = {0};
    if (nodes_as_written(&own, model, node, &written) != STATUS_OK)
        return false;
    for (int i = 0; i < written.count; i++) {
        const Node *part = written.items[i];
        Judgement judgement = runtime_judge_fully(runtime, builder, model, model->opset, part);
        if (judgement.fit >= FIT_LIMITED)
            continue;
        const Op *meant = part->opaque ? op_named(model->ops, part->opaque->op) : NULL;
        if (judgement.fit != FIT_UNNAMED)
            fail(builder->error, STATUS_UNSUPPORTED, "%s does not accept %s: %s", runtime->name,
                 node_use_text(arena, part), objection_text(arena, judgement.objections.items[0]));
        else if (meant && cases_for_op(runtime, meant)->count)
            fail(builder->error, STATUS_UNSUPPORTED, "no item of %s can judge this %s: %s",
                 runtime->name, part->opaque->op, part->opaque->reason);
        else
            fail(builder->error, STATUS_UNSUPPORTED, "no item of %s names %s", runtime->name,
                 node_op_name(part));
        if (part != node)
            fail_within(builder->error, STATUS_UNSUPPORTED,
                        "%s is written with other ops in opset %d", node->op->name, model->opset);
        return false;
    }
    return true;
}

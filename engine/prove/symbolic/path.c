// The cases that a path takes, and what it assumes and must prove on the way.
#include "prove/symbolic/path.h"

static const char MAY_FAIL[] = "this step may fail";

Path path_new(Decider *decider, Builder *builder, const Rule *rule, const RuleCase *rule_case) {
    return (Path){.terms = decider->terms,
                  .decider = decider,
                  .arithmetic = {decider->terms, rule->real && rule->kind == RULE_REWRITE},
                  .rule = rule,
                  .rule_case = rule_case,
                  .builder = builder,
                  .assumed = decider->terms->yes,
                  .cases = decider->terms->yes,
                  .fixed = {.arena = builder->arena},
                  .attributes = {.arena = builder->arena},
                  .index_tensors = {.arena = builder->arena},
                  .factored = {.arena = builder->arena},
                  .positions = {.arena = builder->arena}};
}

bool trail_advance(Trail *trail) {
    trail->forks.count = trail->next;
    trail->next = 0;
    for (; trail->forks.count > 0; trail->forks.count--) {
        Fork *last = &trail->forks.items[trail->forks.count - 1];
        if (++last->taken < last->count)
            return true;
    }
    return false;
}

int trail_choose(Trail *trail, int count) {
    if (trail->next == trail->forks.count)
        PUSH(trail->arena, trail->forks, (Fork){0, count});
    return trail->forks.items[trail->next++].taken;
}

int path_choose(Path *path, int count) {
    return trail_choose(path->trail, count);
}

DType path_choose_dtype(Path *path, DTypeSet dtypes) {
    for (int skipped = path_choose(path, __builtin_popcount(dtypes)); skipped > 0; skipped--)
        dtypes &= dtypes - 1;
    return (DType)__builtin_ctz(dtypes);
}

Status path_unsupported(Path *path, const char *what) {
    path->obstacle = (Impasse){what, NULL};
    return STATUS_UNSUPPORTED;
}

Status path_unsupported_op(Path *path, const Op *op) {
    return path_unsupported(path,
                            arena_format(&path->terms->arena, "no argument covers %s", op->name));
}

Status path_blame(Path *path, const Span *span, Status status) {
    if (status == STATUS_OK || path->in_definition)
        return status;
    if (status == STATUS_INVALID && (!path->obstacle.span || path->obstacle.what != MAY_FAIL))
        path->obstacle = (Impasse){MAY_FAIL, NULL};
    if (!path->obstacle.span)
        path->obstacle.span = span;
    return status;
}

void path_skip(Path *path) {
    if (!path->skipped.what)
        path->skipped = path->obstacle;
    path->obstacle = (Impasse){0};
}

static const char *describe(const Path *path, Impasse obstacle) {
    enum { MAX_EXCERPT = 60 };
    Arena *arena = &path->terms->arena;
    if (!obstacle.span)
        return arena_format(arena, "the whole rule: %s", obstacle.what);
    const char *text = rule_excerpt(arena, path->rule, *obstacle.span);
    int length = (int)strnlen(text, MAX_EXCERPT);
    while (((unsigned char)text[length] & 0xC0) == 0x80) // Within a character.
        length--;
    return arena_format(arena, "`%.*s%s`: %s", length, text, text[length] ? "..." : "",
                        obstacle.what);
}

const char *path_explain(const Path *path) {
    const char *stop = describe(path, path->obstacle);
    if (!path->skipped.what)
        return stop;
    return arena_format(&path->terms->arena, "%s, after skipping %s", stop,
                        describe(path, path->skipped));
}

static int64_t new_number(Path *path, bool wide) {
    return ++path->names + (wide ? FIRST_WIDE : 0);
}

const Term *path_variable(Path *path, Sort sort, bool wide) {
    return term_variable(path->terms, new_number(path, wide), sort);
}

const Term *path_function(Path *path, Sort sort, bool wide) {
    Terms *terms = path->terms;
    const Term *argument = term_placeholder(terms, 0);
    return term_function(
        terms, argument,
        term_apply(terms, SYMBOL_VARIABLE, new_number(path, wide), sort, 1, &argument));
}

static bool is_beyond(const Term *integer, int64_t limit) {
    return term_is_constant(integer) && (integer->value > limit || integer->value < -limit);
}

static bool has_name_from(const Term *term, int first, TermMap *seen) {
    if (!(term->traits & HAS_VARIABLE) || term_map_get(seen, term, 0))
        return false;
    term_map_put(seen, term, 0, term);
    bool found = term_is_variable(term) && term->extra % FIRST_WIDE >= first;
    for (int i = 0; i < term->count && !found; i++)
        found = has_name_from(term->args[i], first, seen);
    return found;
}

bool term_has_name_from(Terms *terms, const Term *term, int first) {
    ArenaMark mark = arena_mark(&terms->scratch);
    bool found = has_name_from(term, first, &(TermMap){.arena = &terms->scratch});
    arena_rewind(&terms->scratch, mark);
    return found;
}

bool term_is_wide(Terms *terms, const Term *integer) {
    ArenaMark mark = arena_mark(&terms->scratch);
    TermVec parts = {0};
    term_collect(integer, &(TermMap){.arena = &terms->scratch}, &parts);
    bool wide = false;
    for (int i = 0; i < parts.count; i++) {
        const Term *part = parts.items[i];
        wide |=
            part->sort == SORT_INTEGER &&
            (part->kind == OP_CAST || is_beyond(part, MAX_PROVED_SIZE) ||
             (part->kind == OP_MUL && is_beyond(part->args[0], INT64_MAX / MAX_PROVED_SIZE / 2)) ||
             (term_applies(part, SYMBOL_VARIABLE) && part->extra >= FIRST_WIDE));
    }
    arena_rewind(&terms->scratch, mark);
    return wide;
}

void path_assume(Path *path, const Term *fact) {
    path->assumed = term_and(path->terms, path->assumed, fact);
}

Status path_require(Path *path, const Term *condition) {
    Terms *terms = path->terms;
    if (condition == terms->no)
        return STATUS_INVALID;
    if (path->needed) {
        path->needed = term_and(terms, path->needed, condition);
        return STATUS_OK;
    }
    if (!path->proving) {
        path_assume(path, condition);
        return path->assumed == terms->no ? STATUS_INVALID : STATUS_OK;
    }
    if (path->is_scouting || decide(path->decider, path->assumed, condition))
        return STATUS_OK;
    path->unproved = condition;
    return path_unsupported(path, MAY_FAIL);
}

bool path_checks_values(Path *path) {
    path->checks += path->in_definition && !path->proving;
    return !path->in_guard;
}

uint64_t path_checks_since(Path *path, int first, bool as_one) {
    if (as_one && path->checks > first)
        path->checks = first + 1;
    return first < path->checks && path->checks < 64
               ? (UINT64_C(1) << path->checks) - (UINT64_C(1) << first)
               : 0;
}

bool path_is_on_trust(const Path *path) {
    return path->guesses && path->in_guard && !path->proving;
}

bool path_knows(Path *path, const Term *condition) {
    Terms *terms = path->terms;
    if (term_is_constant(condition) || (condition->traits & HAS_ELEMENT) || path->is_scouting)
        return condition == terms->yes;
    const Term *known =
        path->context ? term_and(terms, path->assumed, path->context) : path->assumed;
    return decide_readily(path->decider, known, condition);
}

Status path_branch(Path *path, const Term *condition, bool *holds) {
    Terms *terms = path->terms;
    const Term *opposite = term_not(terms, condition);
    *holds = term_and(terms, path->assumed, opposite) == terms->no ||
             ((condition->traits & HAS_INTEGER) && path_knows(path, condition));
    if (*holds || term_and(terms, path->assumed, condition) == terms->no ||
        ((condition->traits & HAS_INTEGER) && path_knows(path, opposite)))
        return STATUS_OK;
    if (path->context ||
        (path->first_local && term_has_name_from(terms, condition, path->first_local)))
        return path_unsupported(path, "a choice that differs from item to item");
    *holds = path_choose(path, 2) == 0;
    path->cases = term_and(terms, path->cases, *holds ? condition : opposite);
    path_assume(path, *holds ? condition : opposite);
    return STATUS_OK;
}

Status path_known_integer(Path *path, const Term *integer, int64_t *value) {
    integer = term_substitute(path->terms, integer, &path->fixed);
    *value = integer->value;
    if (term_is_constant(integer))
        return STATUS_OK;
    path->wants_contents |= (integer->traits & HAS_VARIABLE) != 0;
    return path_unsupported(path, "an integer that must be known");
}

Scope path_enter(Path *path, const Term *condition) {
    Scope scope = {path->context, path->needed, condition};
    path->context = path->context ? term_and(path->terms, path->context, condition) : condition;
    path->needed = path->terms->yes;
    return scope;
}

const Term *path_leave(Path *path, Scope scope, Status status) {
    const Term *needed = status == STATUS_OK ? path->needed : path->terms->no;
    path->context = scope.context;
    path->needed = scope.needed;
    return term_implies(path->terms, scope.condition, needed);
}

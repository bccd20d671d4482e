// Replacing parts of terms, and opening and closing binders. All of it is one memoised traversal
// that rebuilds a term through the simplifying constructors. Bound variables are de Bruijn indices,
// so no renaming is needed.
#include "prove/terms/term.h"

typedef struct Rewriting {
    Terms *terms;
    TermRewriter *rewriter;
    void *context;
    TermMap done;
} Rewriting;

static const Term *rewrite_part(Rewriting *rewriting, const Term *term, int depth) {
    const Term *result = term_map_get(&rewriting->done, term, depth);
    if (result)
        return result;
    result = rewriting->rewriter(rewriting->context, term, depth);
    if (result == term || (!result && term->count == 0))
        return term;
    if (!result) {
        int inner = depth + (term->kind == TERM_FUNCTION || term->kind == TERM_ALL);
        const Term **args = NEW_ARRAY(rewriting->done.arena, const Term *, term->count);
        bool changed = false;
        for (int i = 0; i < term->count; i++) {
            args[i] = rewrite_part(rewriting, term->args[i], inner);
            changed |= args[i] != term->args[i];
        }
        rewriting->terms->work++;
        result = changed ? term_rebuild(rewriting->terms, term, args) : term;
    }
    term_map_put(&rewriting->done, term, depth, result);
    return result;
}

const Term *term_rewrite(Terms *terms, const Term *root, TermRewriter *rewriter, void *context) {
    ArenaMark mark = arena_mark(&terms->scratch);
    Rewriting rewriting = {terms, rewriter, context, {.arena = &terms->scratch}};
    const Term *result = rewrite_part(&rewriting, root, 0);
    arena_rewind(&terms->scratch, mark);
    return result;
}

static const Term *look_up(void *context, const Term *term, int depth) {
    (void)depth;
    return term_map_get(context, term, 0);
}

const Term *term_substitute(Terms *terms, const Term *root, const TermMap *map) {
    return map->count ? term_rewrite(terms, root, look_up, (void *)map) : root;
}

typedef struct TermReplacement {
    Terms *terms;
    const Term *old, *replacement;
    int64_t number;
} TermReplacement;

static bool may_contain(const Term *term, const Term *part) {
    unsigned needed = part->traits & INHERITED_TRAITS;
    return term->id > part->id && (term->traits & needed) == needed;
}

static const Term *bound_variable(Terms *terms, int64_t depth) {
    return term_intern(terms, TERM_BOUND, SORT_INTEGER, depth, 0, 0, NULL);
}

// Without a replacement, it binds the old term.
static const Term *replace_part(void *context, const Term *term, int depth) {
    const TermReplacement *change = context;
    if (term == change->old)
        return change->replacement ? change->replacement : bound_variable(change->terms, depth);
    return may_contain(term, change->old) ? NULL : term;
}

const Term *term_replace(Terms *terms, const Term *root, const Term *old, const Term *replacement) {
    return term_rewrite(terms, root, replace_part, &(TermReplacement){terms, old, replacement, 0});
}

static const Term *shift_part(void *context, const Term *term, int depth) {
    const TermReplacement *change = context;
    if (term->loose <= depth)
        return term;
    return term->kind == TERM_BOUND ? bound_variable(change->terms, term->value + change->number)
                                    : NULL;
}

// The same term, moved under `count` more binders.
static const Term *shifted(Terms *terms, const Term *term, int count) {
    if (count == 0 || term->loose == 0)
        return term;
    return term_rewrite(terms, term, shift_part,
                        &(TermReplacement){.terms = terms, .number = count});
}

const Term *term_placeholder(Terms *terms, int number) {
    return term_apply(terms, SYMBOL_PLACEHOLDER, number, SORT_INTEGER, 0, NULL);
}

static const Term *bind(Terms *terms, const Term *placeholder, const Term *body) {
    const Term *bound = term_map_get(&terms->closed, body, placeholder->id);
    if (!bound) {
        bound = term_replace(terms, shifted(terms, body, 1), placeholder, NULL);
        term_map_put(&terms->closed, body, placeholder->id, bound);
    }
    return bound;
}

const Term *term_function(Terms *terms, const Term *placeholder, const Term *body) {
    body = bind(terms, placeholder, body);
    return term_intern(terms, TERM_FUNCTION, body->sort, 0, 0, 1, &body);
}

const Term *term_for_all(Terms *terms, const Term *placeholder, const Term *body) {
    body = bind(terms, placeholder, body);
    return body->loose ? term_intern(terms, TERM_ALL, SORT_BOOL, 0, 0, 1, &body) : body;
}

static const Term *open_part(void *context, const Term *term, int depth) {
    const TermReplacement *change = context;
    if (term->loose <= depth)
        return term;
    if (term->kind != TERM_BOUND)
        return NULL;
    return term->value == depth ? shifted(change->terms, change->replacement, depth)
                                : bound_variable(change->terms, term->value - 1);
}

const Term *term_at(Terms *terms, const Term *binder, const Term *argument) {
    const Term *body = term_map_get(&terms->opened, binder, argument->id);
    if (!body) {
        body = term_rewrite(terms, binder->args[0], open_part,
                            &(TermReplacement){.terms = terms, .replacement = argument});
        term_map_put(&terms->opened, binder, argument->id, body);
    }
    return body;
}

static const Term *unmark_part(void *context, const Term *term, int depth) {
    (void)depth;
    const TermReplacement *change = context;
    if (!(term->traits & HAS_MARK))
        return term;
    if (term->kind != TERM_MARK || term->value < change->number)
        return NULL;
    return term_unmark(change->terms, term->args[0], change->number);
}

const Term *term_unmark(Terms *terms, const Term *root, int64_t tag) {
    return term_rewrite(terms, root, unmark_part,
                        &(TermReplacement){.terms = terms, .number = tag});
}

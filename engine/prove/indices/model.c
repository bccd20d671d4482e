// Reading a solution of the clauses as a partial model. The solver gives every term a value, but
// only some of them matter: one false item is enough for a false conjunction, and a choice reads
// one branch. The calls that matter are the known part of each function.
//
// The model only guides the choice of lemmas, so a mistake here can lose a proof but not make one.
#include "prove/indices/internal.h"

enum { VARIABLE_PLACEHOLDER = -4 };

const Term *model_variable(Terms *terms) {
    return term_placeholder(terms, VARIABLE_PLACEHOLDER);
}

const Function *model_function(const Refutation *r, const Term *call) {
    for (const Function *f = r->functions.items; f < r->functions.items + r->functions.count; f++)
        if (f->model->extra == call->extra && f->model->value == call->value &&
            f->model->kind == call->kind && f->model->count == call->count &&
            f->model->sort == call->sort)
            return f;
    return NULL;
}

// ---- What the solution depends on

static bool holds(Refutation *r, const Term *truth) {
    return sat_holds(&r->sat, entry_of(r, truth)->code);
}

// One that is depended on already costs nothing, and one without binders needs no lemmas.
static const Term *false_item(Refutation *r, const Term *conjunction) {
    const Term *best = NULL;
    for (int i = 0; i < conjunction->count; i++) {
        const Term *item = conjunction->args[i];
        if (holds(r, item))
            continue;
        if (entry_of(r, item->kind == OP_NOT ? item->args[0] : item)->round == r->round)
            return item;
        unsigned costly = HAS_BINDER | HAS_CALL;
        if (!best || (best->traits & costly & ~item->traits))
            best = item;
    }
    return best;
}

static void add_call(Refutation *r, TermEntry *entry) {
    Function *function = (Function *)model_function(r, entry->term);
    if (!function) {
        PUSH(r->arena, r->functions, (Function){.model = entry->term});
        function = &r->functions.items[r->functions.count - 1];
    }
    PUSH(r->arena, function->calls, entry);
}

static void depend_on(Refutation *r, const Term *term) {
    if (!(term->traits & (HAS_CALL | HAS_BINDER | HAS_INTEGER)) || term->kind == TERM_FUNCTION ||
        term->count == 0)
        return;
    TermEntry *entry = entry_of(r, term);
    if (entry->round == r->round)
        return;
    entry->round = r->round;
    r->terms->work++;
    if (term->kind == TERM_ALL && !holds(r, term)) {
        PUSH(r->arena, r->existentials, entry);
    } else if (term->kind == TERM_ALL) {
        PUSH(r->arena, r->universals, entry);
        for (int i = 0; i < entry->instances.count; i++)
            depend_on(r, entry->instances.items[i]);
    } else if (term->kind == OP_AND && !holds(r, term)) {
        depend_on(r, false_item(r, term));
    } else if (term->kind == OP_WHERE) {
        depend_on(r, term->args[0]);
        depend_on(r, term->args[holds(r, term->args[0]) ? 1 : 2]);
    } else {
        for (int i = 0; i < term->count; i++)
            depend_on(r, term->args[i]);
        if (is_uninterpreted(term))
            add_call(r, entry);
    }
}

void model_read(Refutation *r) {
    r->round++;
    r->round_stamp = ++r->stamp;
    r->universals.count = r->existentials.count = 0;
    for (int i = 0; i < r->functions.count; i++)
        r->functions.items[i].calls.count = 0;
    for (int i = 0; i < r->roots.count; i++)
        depend_on(r, r->roots.items[i]);
}

// ---- Values

bool model_equates(Refutation *r, const Term *a, const Term *b) {
    Wide x, y;
    return a == b || (model_value(r, a, &x) && model_value(r, b, &y) && x == y);
}

static bool look_up(Refutation *r, const Term *call, Wide *value) {
    const Function *function = model_function(r, call);
    for (int i = 0; function && i < function->calls.count; i++) {
        const Term *other = function->calls.items[i]->term;
        int same = 0;
        while (same < call->count && model_equates(r, call->args[same], other->args[same]))
            same++;
        if (same == call->count)
            return model_value(r, other, value);
    }
    return false;
}

static bool conjunction_value(Refutation *r, const Term *term, Wide *value) {
    bool is_known = true;
    *value = 1;
    for (int i = 0; i < term->count && *value; i++) {
        Wide item = 1;
        is_known &= model_value(r, term->args[i], &item);
        *value = item;
    }
    return is_known || !*value;
}

static bool compute(Refutation *r, const Term *term, Wide *value) {
    Wide a = 0, b = 0;
    if (term->kind == OP_AND)
        return conjunction_value(r, term, value);
    if (term->count == 0 || term->kind == TERM_ALL || term->kind == TERM_FUNCTION)
        return false;
    if (is_uninterpreted(term) && look_up(r, term, value))
        return true;
    if (term->kind == TERM_APPLY || !model_value(r, term->args[0], &a))
        return false;
    if (term->kind == OP_WHERE)
        return model_value(r, term->args[a ? 1 : 2], value);
    for (int i = 1; i < term->count; i++) {
        a += b;
        if (!model_value(r, term->args[i], &b))
            return false;
    }
    switch (term->kind) {
    case OP_NOT:
        *value = !a;
        return true;
    case OP_LESS:
    case TERM_SAME:
        *value = term->kind == OP_LESS ? a < b : a == b;
        return true;
    case OP_ADD:
    case OP_SUB:
    case OP_NEG:
        *value = term->kind == OP_ADD ? a + b : term->kind == OP_SUB ? a - b : -a;
        return true;
    case OP_MUL:
        return !__builtin_mul_overflow(a, b, value) &&
               *value<MAX_BOUND * MAX_COEFFICIENT && * value> - MAX_BOUND * MAX_COEFFICIENT;
    case TERM_FLOOR_DIVIDE:
        *value = b ? wide_floor_divide(a, b) : 0;
        return b != 0;
    default:
        return false;
    }
}

bool model_value(Refutation *r, const Term *term, Wide *value) {
    if (term_is_constant(term) ||
        (term_applies(term, SYMBOL_PLACEHOLDER) && term->extra == VARIABLE_PLACEHOLDER)) {
        *value = term_is_constant(term) ? term->value : r->bound_value;
        return true;
    }
    TermEntry *entry = entry_of(r, term);
    int stamp = term->traits & HAS_PLACEHOLDER ? r->stamp : r->round_stamp;
    if (entry->stamp != stamp) {
        bool is_solved = entry->code >= 0 && (entry->round == r->round || term->count == 0);
        if (is_solved)
            entry->value = term->sort == SORT_BOOL ? sat_holds(&r->sat, entry->code)
                                                   : simplex_value(&r->sat.simplex, entry->code);
        entry->is_known = is_solved || compute(r, term, &entry->value);
        entry->stamp = stamp;
        r->terms->work++;
    }
    if (entry->is_known)
        *value = entry->value;
    return entry->is_known;
}

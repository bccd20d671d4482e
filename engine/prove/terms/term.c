// Hash-consing terms, and maps over them. A table holds every term by its kind, sort, numbers and
// arguments, so equal terms are one pointer. Each new term gets its traits from its arguments',
// which answers questions such as "has it a variable?" without a traversal.
#include "prove/terms/term.h"

#include <math.h>
#include <stdlib.h>

typedef struct TermKey {
    int kind;
    Sort sort;
    int64_t value, extra;
    int count;
    const Term *const *args;
} TermKey;

void terms_init(Terms *terms, const OpTable *ops, Arena arena) {
    *terms = (Terms){.arena = arena, .ops = ops};
    terms->interned.arena = terms->opened.arena = terms->closed.arena = &terms->arena;
    terms->agreements.arena = terms->selected.arena = terms->triggers.arena = &terms->arena;
    terms->no = term_intern(terms, TERM_CONSTANT, SORT_BOOL, 0, 0, 0, NULL);
    terms->yes = term_intern(terms, TERM_CONSTANT, SORT_BOOL, 1, 0, 0, NULL);
}

void terms_free(Terms *terms) {
    arena_free(&terms->arena);
    arena_free(&terms->scratch);
}

static bool has_key(const void *item, const void *wanted) {
    const Term *term = item;
    const TermKey *key = wanted;
    if (term->kind != key->kind || term->sort != key->sort || term->value != key->value ||
        term->extra != key->extra || term->count != key->count)
        return false;
    for (int i = 0; i < key->count; i++)
        if (term->args[i] != key->args[i])
            return false;
    return true;
}

static unsigned sign_traits(const Term *term) {
    const unsigned both = IS_POSITIVE | IS_NONNEGATIVE;
    unsigned every = both, some = 0;
    for (int i = term->kind == OP_WHERE; i < term->count; i++) {
        every &= term->args[i]->traits;
        some |= term->args[i]->traits & both;
    }
    switch (term->kind) {
    case TERM_CONSTANT:
    case TERM_NUMERAL:
        return term_double(term) > 0 ? both : term_double(term) == 0 ? IS_NONNEGATIVE : 0;
    case TERM_APPLY:
        return term->value == SYMBOL_PI ? both : 0;
    case OP_EXP:
        return both;
    case OP_SQRT:
    case OP_ABS:
        return every | IS_NONNEGATIVE;
    case OP_ADD:
        return every ? some : 0;
    case OP_MUL:
        return term->count == 2 && term->args[0] == term->args[1] ? every | IS_NONNEGATIVE : every;
    case OP_DIV:
        return term->args[1]->traits & IS_POSITIVE ? every : 0;
    case OP_MAX:
        return some;
    case OP_MIN:
    case OP_WHERE:
    case TERM_MARK:
        return every;
    default:
        return 0;
    }
}

static unsigned own_traits(const Term *term) {
    unsigned traits = term->sort == SORT_INTEGER ? HAS_INTEGER
                      : term->sort == SORT_BOOL  ? 0
                                                 : HAS_ELEMENT;
    if (term->sort == SORT_REAL)
        traits |= sign_traits(term) | (term_infinity(term) ? HAS_INFINITY : 0);
    if (term->kind == TERM_MARK)
        return traits | HAS_MARK;
    if (term->kind == TERM_FUNCTION || term->kind == TERM_ALL)
        return traits | HAS_BINDER;
    if (term->kind != TERM_APPLY)
        return traits;
    if (term->sort == SORT_BOOL && term->count == 1 && term_applies(term->args[0], SYMBOL_POSITION))
        traits |= HAS_ELEMENT;
    return traits | (term->count > 0 ? HAS_CALL : 0) |
           (term->value == SYMBOL_VARIABLE ? HAS_VARIABLE : 0) |
           (term->value == SYMBOL_PLACEHOLDER ? HAS_PLACEHOLDER : 0) |
           (term->value == SYMBOL_PRODUCT ? HAS_PRODUCT : 0) |
           (term->value == SYMBOL_POSITION ? HAS_POSITION : 0) |
           (term->value == SYMBOL_INDEX ? HAS_INDEX : 0);
}

static Term *new_term(Terms *terms, const TermKey *key) {
    Term *term = arena_alloc(&terms->arena, 1, sizeof(Term) + (size_t)key->count * sizeof(Term *));
    term->kind = key->kind;
    term->sort = key->sort;
    term->id = terms->count++;
    term->count = key->count;
    term->value = key->value;
    term->extra = key->extra;
    term->loose = key->kind == TERM_BOUND ? (int)key->value + 1 : 0;
    for (int i = 0; i < key->count; i++) {
        term->args[i] = key->args[i];
        term->traits |= key->args[i]->traits & INHERITED_TRAITS;
        if (key->args[i]->loose > term->loose)
            term->loose = key->args[i]->loose;
    }
    if ((key->kind == TERM_FUNCTION || key->kind == TERM_ALL) && term->loose > 0)
        term->loose--;
    term->traits |= own_traits(term);
    return term;
}

const Term *term_intern(Terms *terms, int kind, Sort sort, int64_t value, int64_t extra, int count,
                        const Term *const *args) {
    TermKey key = {kind, sort, value, extra, count, args};
    uint64_t hash = hash_mix((uint64_t)kind * 64 + (uint64_t)sort, (uint64_t)extra << 16);
    hash = hash_mix(hash_mix(hash, (uint64_t)value), (uint64_t)value >> 32);
    for (int i = 0; i < count; i++)
        hash = hash_mix(hash, (uint64_t)args[i]->id);
    terms->work++;
    Term *term = table_find(&terms->interned, hash, has_key, &key);
    if (!term) {
        term = new_term(terms, &key);
        table_add(&terms->interned, hash, term);
    }
    return term;
}

const Term *term_apply(Terms *terms, Symbol symbol, int64_t number, Sort sort, int count,
                       const Term *const *args) {
    return term_intern(terms, TERM_APPLY, sort, symbol, number, count, args);
}

const Term *term_variable(Terms *terms, int64_t number, Sort sort) {
    return term_apply(terms, SYMBOL_VARIABLE, number, sort, 0, NULL);
}

const Term *term_mark(Terms *terms, int64_t tag, int64_t number, const Term *marked) {
    return term_intern(terms, TERM_MARK, marked->sort, tag, number, 1, &marked);
}

const Term *term_rebuild(Terms *terms, const Term *model, const Term *const *args) {
    switch (model->kind) {
    case TERM_ALL:
        if (args[0]->loose == 0)
            return args[0];
        return term_intern(terms, TERM_ALL, SORT_BOOL, 0, 0, 1, args);
    case TERM_FUNCTION:
        return term_intern(terms, TERM_FUNCTION, args[0]->sort, 0, 0, 1, args);
    case TERM_APPLY:
    case TERM_MARK:
        return term_intern(terms, model->kind, model->sort, model->value, model->extra,
                           model->count, args);
    case OP_CAST:
        if (model->value)
            return term_round_to(terms, args[0], (DType)model->value, model->extra);
        return term_cast(terms, args[0], model->sort, model->extra);
    default:
        return model->count ? term_op(terms, model->kind, model->extra, model->count, args) : model;
    }
}

static int compare_ids(const void *a, const void *b) {
    return (*(const Term *const *)a)->id - (*(const Term *const *)b)->id;
}

void terms_sort(const Term **items, int count) {
    if (count > 1)
        qsort(items, (size_t)count, sizeof(Term *), compare_ids);
}

typedef struct TermMapSlot {
    uint64_t key; // 0 if the slot is free.
    const void *item;
} TermMapSlot;

static TermMapSlot *find_slot(const TermMap *map, uint64_t key) {
    size_t mask = (size_t)map->capacity - 1, at = hash_mix(0, key) & mask;
    while (map->slots[at].key && map->slots[at].key != key)
        at = (at + 1) & mask;
    return &map->slots[at];
}

static uint64_t map_key(const Term *term, int tag) {
    return (uint64_t)(uint32_t)tag << 32 | (uint64_t)(term->id + 1);
}

const void *term_map_get(const TermMap *map, const Term *key, int tag) {
    return map->count ? find_slot(map, map_key(key, tag))->item : NULL;
}

void term_map_put(TermMap *map, const Term *key, int tag, const void *item) {
    if (2 * map->count >= map->capacity) {
        TermMap old = *map;
        map->capacity = old.capacity ? 4 * old.capacity : 16;
        map->slots = NEW_ARRAY(map->arena, TermMapSlot, map->capacity);
        for (int i = 0; i < old.capacity; i++)
            if (old.slots[i].key)
                *find_slot(map, old.slots[i].key) = old.slots[i];
    }
    TermMapSlot *slot = find_slot(map, map_key(key, tag));
    map->count += !slot->key;
    *slot = (TermMapSlot){map_key(key, tag), item};
}

void term_collect(const Term *root, TermMap *seen, TermVec *parts) {
    if (term_map_get(seen, root, 0))
        return;
    term_map_put(seen, root, 0, root);
    if (root->kind != TERM_FUNCTION && root->kind != TERM_ALL)
        for (int i = 0; i < root->count; i++)
            term_collect(root->args[i], seen, parts);
    PUSH(seen->arena, *parts, root);
}

static bool search_for(const Term *root, const Term *part, TermMap *seen) {
    unsigned needed = part->traits & INHERITED_TRAITS;
    if (root->id <= part->id || (root->traits & needed) != needed || term_map_get(seen, root, 0))
        return root == part;
    term_map_put(seen, root, 0, root);
    for (int i = 0; i < root->count; i++)
        if (search_for(root->args[i], part, seen))
            return true;
    return false;
}

bool term_contains(Terms *terms, const Term *root, const Term *part) {
    ArenaMark mark = arena_mark(&terms->scratch);
    TermMap seen = {.arena = &terms->scratch};
    bool found = search_for(root, part, &seen);
    arena_rewind(&terms->scratch, mark);
    return found;
}

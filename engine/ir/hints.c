#include "ir/hints.h"

static int count_of(const Hints *hints) {
    return hints ? hints->count : 0;
}

Attr hints_get(const Hints *hints, const char *name) {
    for (int i = 0; i < count_of(hints); i++)
        if (string_equal(hints->items[i].name, name))
            return hints->items[i].value;
    return (Attr){0};
}

static Hints *new_hints(Arena *arena, int room) {
    return arena_alloc(arena, 1, sizeof(Hints) + (size_t)room * sizeof(Hint));
}

const Hints *hints_with(Arena *arena, const Hints *hints, Hint hint) {
    Hints *one = new_hints(arena, 1);
    one->items[one->count++] = hint;
    return hints_over(arena, one, hints);
}

const Hints *hints_without(Arena *arena, const Hints *hints, const char *name) {
    Hints *rest = new_hints(arena, count_of(hints));
    for (int i = 0; i < count_of(hints); i++)
        if (!string_equal(hints->items[i].name, name))
            rest->items[rest->count++] = hints->items[i];
    return rest->count ? rest : NULL;
}

const Hints *hints_over(Arena *arena, const Hints *top, const Hints *bottom) {
    if (!top || !bottom || top == bottom)
        return top ? top : bottom;
    Hints *both = new_hints(arena, top->count + bottom->count);
    for (int i = 0; i < bottom->count; i++)
        if (hints_get(top, bottom->items[i].name).kind == ATTR_NONE)
            both->items[both->count++] = bottom->items[i];
    for (int i = 0; i < top->count; i++)
        both->items[both->count++] = top->items[i];
    return both;
}

const Hints *hints_to_pass_on(Arena *arena, const Hints *hints) {
    static const char *const names[] = {HINT_CHIP,     HINT_STAGE,  HINT_PHASE,
                                        HINT_PARTIALS, HINT_MEMORY, HINT_EXCLUDED};
    const Hints *passed = NULL;
    for (int i = 0; hints && i < COUNT_OF(names); i++) {
        Hint hint = {names[i], hints_get(hints, names[i])};
        passed = hint.value.kind == ATTR_NONE ? passed : hints_with(arena, passed, hint);
    }
    return passed;
}

const Hints *hints_copy(Arena *arena, const Hints *hints) {
    if (!hints)
        return NULL;
    Hints *copy = new_hints(arena, hints->count);
    for (; copy->count < hints->count; copy->count++) {
        Hint hint = hints->items[copy->count];
        copy->items[copy->count] =
            (Hint){arena_string(arena, hint.name, strlen(hint.name)), attr_copy(arena, hint.value)};
    }
    return copy;
}

bool hints_include(const Hints *hints, const Hints *others) {
    for (int i = 0; i < count_of(others); i++)
        if (!attr_equal(hints_get(hints, others->items[i].name), others->items[i].value))
            return false;
    return true;
}

bool hints_exclude(const Hints *hints, const char *name) {
    Attr list = hints_get(hints, HINT_EXCLUDED);
    for (const char *item = list.kind == ATTR_STRING ? list.string : ""; *item;) {
        size_t length = strcspn(item, ",");
        if (length == strlen(name) && memcmp(item, name, length) == 0)
            return true;
        item += length + (item[length] == ',');
    }
    return false;
}

bool node_copies_between_chips(const Node *node) {
    return node->op->flags & OP_SHIPPED && string_equal(node->op->name, COPY_OP);
}

bool node_joins_slices(const Node *node) {
    return node->op->flags & OP_SHIPPED && string_equal(node->op->name, "Joined");
}

int64_t node_chip(const Node *node) {
    Attr chip = node_copies_between_chips(node) ? node->params[COPY_DESTINATION]
                                                : hints_get(node->hints, HINT_CHIP);
    return chip.kind == ATTR_INT ? chip.integer : -1;
}

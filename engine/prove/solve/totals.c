// The canonical form of a total, which is a reduction of any number of items.
//
// Its item is made canonical at a position that may be any. The total then takes the spelling of an
// earlier one that has as many items, if their items are equal one by one. That is all that is used
// of a float sum or product in exact arithmetic, whose order matters. The others obey more laws:
//
//   sums              factors that are the same for every item move out, and sums are separated
//                     a sum is cut in two where its items change their form
//                     a sum of sums may be taken in the other order
//   sums and extremes a total of totals over different axes is one total over all of those axes
#include "prove/solve/canonical.h"
#include "prove/terms/axes.h"
#include "prove/terms/element.h"

enum { MAX_ADDENDS = 12, MAX_CUTS = 4 };

// An open total. While it is open, the decider's depth counts its position.
typedef struct Total {
    Canonicalizer *c;
    Terms *terms;
    const Term *whole;    // As it was given.
    const Term *position; // A variable.
    const Term *assumed;  // With the position in range.
} Total;

static bool is_linear(const Term *total) {
    return total->extra == OP_REDUCE_SUM && !(total->traits & HAS_INFINITY) &&
           (total->sort == SORT_REAL || sort_is_word(total->sort));
}

static bool is_extreme(const Term *total) {
    return total->extra == OP_REDUCE_MAX || total->extra == OP_REDUCE_MIN;
}

static bool varies(const Total *total, const Term *term) {
    return term_contains(total->terms, term, total->position);
}

// Like `model`, but over other items. `block` may be NULL.
static const Term *total_term(Terms *terms, const Term *model, const Term *count,
                              const Term *position, const Term *item, const Term *block) {
    const Term *args[] = {count, term_function(terms, position, item), block};
    return term_apply(terms, SYMBOL_REDUCE, model->extra, model->sort, block ? 3 : 2, args);
}

static const Term *block_of(const Term *total) {
    return total->count > 2 ? total->args[2] : NULL;
}

// Of a total that stands where this one does.
static const Term *canonical_instead(const Total *total, const Term *assumed, const Term *other) {
    total->c->decider->depth--;
    const Term *result = canonical(total->c, assumed, other);
    total->c->decider->depth++;
    return result;
}

// ---- Totals of totals

// The one total among the factors of an item, if its range is the same for every item.
static const Term *inner_total(const Total *total, const Term *item) {
    if (term_applies(item, SYMBOL_REDUCE))
        return item->extra == total->whole->extra && !varies(total, item->args[0]) ? item : NULL;
    if (item->kind != OP_MUL || !is_linear(total->whole))
        return NULL;
    const Term *first = inner_total(total, item->args[0]);
    return first ? first : inner_total(total, item->args[1]);
}

// The product with one of its factors replaced, once.
static const Term *with_factor(const Total *total, const Term *item, const Term *replacement) {
    if (item->kind != OP_MUL)
        return replacement;
    int at = inner_total(total, item->args[0]) ? 0 : 1;
    return term_multiply(total->terms, with_factor(total, item->args[at], replacement),
                         item->args[!at]);
}

// NULL unless the item is a total, and the two blocks have no long axis in common.
static const Term *merged_blocks(const Total *total, const Term *outside, const Term *item) {
    Terms *terms = total->terms;
    const Term *whole = total->whole, *blocks[] = {block_of(whole), NULL};
    if (!(is_linear(whole) || is_extreme(whole)) || inner_total(total, item) != item ||
        !blocks[0] || !(blocks[1] = block_of(item)) || varies(total, blocks[1]))
        return NULL;
    const Term *first = axes_each(terms, blocks[0]), *second = axes_each(terms, blocks[1]);
    const Term *apart =
        term_or(terms, term_same_as(terms, first, 1), term_same_as(terms, second, 1));
    if (!decide_indices(total->c->decider, outside, axes_for_all(terms, apart)))
        return NULL;
    const Term *both =
        axes_function(terms, term_where(terms, term_same_as(terms, first, 1), second, first));
    const Term *count = axes_product(terms, both), *at = term_placeholder(terms, 1);
    const Term *positions[2];
    for (int i = 0; i < 2; i++) {
        const Term *own =
            term_where(terms, term_same_as(terms, i ? second : first, 1), term_integer(terms, 0),
                       axes_coordinate(terms, both, at, axes_axis(terms)));
        positions[i] = axes_position(terms, blocks[i], axes_function(terms, own));
    }
    const Term *merged = term_replace(terms, term_at(terms, item->args[1], positions[1]),
                                      total->position, positions[0]);
    merged = axes_respell(terms, merged, &(TermMap){0});
    if (whole->sort == SORT_REAL && total->c->decider->depth == 1) {
        const Term *counts[] = {term_cast(terms, whole->args[0], SORT_REAL, false),
                                term_cast(terms, item->args[0], SORT_REAL, false)};
        for (int i = 0; i < 2; i++)
            counts[i] = canonical_instead(total, outside, counts[i]);
        canonical_remember(total->c, outside, term_cast(terms, count, SORT_REAL, false),
                           term_multiply(terms, counts[0], counts[1]));
    }
    return canonical_instead(total, outside, total_term(terms, whole, count, at, merged, both));
}

static const Term *in_other_order(const Total *total, const Term *item) {
    Terms *terms = total->terms;
    const Term *whole = total->whole, *inner = is_linear(whole) ? inner_total(total, item) : NULL;
    if (!inner)
        return NULL;
    const Term *at = term_placeholder(terms, 1);
    item = with_factor(total, item, term_at(terms, inner->args[1], at));
    return total_term(terms, whole, inner->args[0], at,
                      total_term(terms, whole, whole->args[0], total->position, item, NULL), NULL);
}

// ---- Finding an equal total

// A set of the tensors that a term reads. Totals that differ in it are not worth comparing.
static uint64_t tensors_read(const Term *term, TermMap *seen) {
    if (!(term->traits & HAS_ELEMENT) || term_map_get(seen, term, 0))
        return 0;
    term_map_put(seen, term, 0, term);
    uint64_t set = term_is_read(term) ? UINT64_C(1) << (term->extra & 63) : 0;
    for (int i = 0; i < term->count; i++)
        set |= tensors_read(term->args[i], seen);
    return set;
}

static bool is_comparable(const Total *total, Representative earlier, const Term *own) {
    Arena *arena = &total->c->arena;
    const Term *other = earlier.part;
    return term_applies(other, SYMBOL_REDUCE) && other->extra == own->extra &&
           other->sort == own->sort && earlier.depth < total->c->decider->depth &&
           tensors_read(other, &(TermMap){.arena = arena}) ==
               tensors_read(own, &(TermMap){.arena = arena});
}

static const Term *spell(const Total *total, const Term *outside, const Term *item) {
    Canonicalizer *c = total->c;
    Terms *terms = total->terms;
    const Term *whole = total->whole, *merged = merged_blocks(total, outside, item);
    if (merged)
        return merged;
    const Term *own =
        total_term(terms, whole, whole->args[0], total->position, item, block_of(whole));
    bool has_like = false;
    for (int i = 0; i < c->spellings.count; i++) {
        Representative earlier = c->spellings.items[i];
        if (!is_comparable(total, earlier, own))
            continue;
        has_like = true;
        const Term *same =
            term_same(terms, item, term_at(terms, earlier.part->args[1], total->position));
        // Canonical items that algebra finds different can only be equal through their conditions.
        bool is_plain = decide_plainly(c->decider, terms->yes, same);
        if ((is_plain || c->reach == REACH_SETTLED || index_condition(terms, same)) &&
            canonical_same_count(c, outside, earlier.part->args[0], whole->args[0]) &&
            (is_plain || decide(c->decider, total->assumed, same)) &&
            canonical_may_reuse(c, outside, earlier))
            return earlier.spelt;
    }
    const Term *spelt = own,
               *other = has_like && !c->is_reordering ? in_other_order(total, item) : NULL;
    if (other) {
        c->is_reordering = true;
        spelt = canonical_instead(total, outside, other);
        c->is_reordering = false;
    }
    canonical_remember(c, outside, own, spelt);
    return spelt;
}

// ---- Sums

// A factor that is the same for every item, times the rest.
typedef struct Addend {
    const Term *factor, *rest;
} Addend;

typedef VEC(Addend) AddendVec;

static AddendVec addends_of(const Total *total, const Term *item);

static AddendVec one_addend(const Total *total, const Term *factor, const Term *rest) {
    AddendVec addends = {0};
    PUSH(&total->c->arena, addends, (Addend){factor, rest});
    return addends;
}

static AddendVec scaled(const Total *total, int kind, AddendVec addends, Addend by) {
    for (Addend *each = addends.items; each < addends.items + addends.count; each++)
        *each = (Addend){term_binary(total->terms, kind, each->factor, by.factor),
                         term_binary(total->terms, kind, each->rest, by.rest)};
    return addends;
}

static AddendVec addends_of(const Total *total, const Term *item) {
    Terms *terms = total->terms;
    const Term *one = term_whole(terms, item->sort, 1), *zero = term_whole(terms, item->sort, 0);
    if (!varies(total, item))
        return one_addend(total, item, one);
    Addend minus = {term_whole(terms, item->sort, -1), one};
    if (item->kind == OP_NEG)
        return scaled(total, OP_MUL, addends_of(total, item->args[0]), minus);
    if (item->kind == OP_WHERE && term_is_about_indices(item->args[0]) && item->args[2] == zero) {
        const Term *counts = term_where(terms, item->args[0], one, zero);
        return scaled(total, OP_MUL, addends_of(total, item->args[1]),
                      varies(total, counts) ? (Addend){one, counts} : (Addend){counts, one});
    }
    bool divides = item->kind == OP_DIV && item->sort == SORT_REAL;
    if (item->kind != OP_ADD && item->kind != OP_SUB && item->kind != OP_MUL && !divides)
        return one_addend(total, one, item);
    AddendVec a = addends_of(total, item->args[0]), b = addends_of(total, item->args[1]);
    if (item->kind == OP_MUL || divides) {
        if (b.count == 1 || divides)
            return scaled(total, item->kind, a,
                          b.count == 1 ? b.items[0] : (Addend){one, item->args[1]});
        if (a.count == 1)
            return scaled(total, OP_MUL, b, a.items[0]);
    } else if (a.count + b.count <= MAX_ADDENDS) {
        b = item->kind == OP_SUB ? scaled(total, OP_MUL, b, minus) : b;
        for (int i = 0; i < b.count; i++)
            PUSH(&total->c->arena, a, b.items[i]);
        return a;
    }
    return one_addend(total, one, item);
}

// Where a test `a < b` changes, if the one part of it that varies is taken for the position.
static const Term *turning_point(const Total *total, const Term *test) {
    Terms *terms = total->terms;
    const Term *gap = term_subtract(terms, test->args[1], test->args[0]), *rest = gap;
    bool rises = false;
    for (int i = 0; i < (gap->kind == OP_ADD ? gap->count : 1); i++) {
        const Term *part = gap->kind == OP_ADD ? gap->args[i] : gap;
        rest = varies(total, part) ? term_subtract(terms, rest, part) : rest;
        rises |= varies(total, part) && part->kind != OP_MUL;
    }
    return rises ? term_subtract(terms, term_integer(terms, 1), rest) : rest;
}

// A position within the sum where a choice between two elements changes, or NULL.
static const Term *find_cut(const Total *total, const Term *outside, const Term *item) {
    Terms *terms = total->terms;
    TermVec parts = {0};
    term_collect(item, &(TermMap){.arena = &total->c->arena}, &parts);
    for (int i = 0; i < parts.count; i++) {
        const Term *choice = parts.items[i];
        if (choice->kind != OP_WHERE || choice->sort != item->sort ||
            !term_is_about_indices(choice->args[0]) || !varies(total, choice->args[0]))
            continue;
        if (choice->args[0]->kind != OP_LESS || term_is_constant(choice->args[1]) ||
            term_is_constant(choice->args[2]))
            continue;
        const Term *cut = turning_point(total, choice->args[0]);
        if (!varies(total, cut) &&
            decide_indices(total->c->decider, outside,
                           term_within(terms, cut, term_offset(terms, total->whole->args[0], 1))))
            return cut;
    }
    return NULL;
}

static const Term *canonical_sum(const Total *total, const Term *outside, const Term *item) {
    Terms *terms = total->terms;
    const Term *whole = total->whole, *count = whole->args[0], *at = total->position;
    // The parts' conditions must then be settled, or they would be cut again.
    bool may_cut = total->c->reach == REACH_SETTLED && total->c->cuts < MAX_CUTS;
    const Term *cut = may_cut ? find_cut(total, outside, item) : NULL;
    if (cut) {
        const Term *later = term_replace(terms, item, at, term_add(terms, at, cut));
        total->c->cuts++;
        return canonical_instead(
            total, outside,
            term_add(terms, total_term(terms, whole, cut, at, item, NULL),
                     total_term(terms, whole, term_subtract(terms, count, cut), at, later, NULL)));
    }
    AddendVec addends = addends_of(total, item);
    const Term *sum = term_whole(terms, whole->sort, 0);
    for (int i = 0; i < addends.count; i++) {
        const Term *rest = addends.items[i].rest;
        if (term_is_whole(addends.items[i].factor, 0))
            continue;
        rest = term_is_whole(rest, 1)
                   ? canonical_instead(total, outside, term_cast(terms, count, whole->sort, false))
                   : spell(total, outside, rest);
        sum = term_add(terms, sum, term_multiply(terms, addends.items[i].factor, rest));
    }
    return sum;
}

const Term *canonical_total(Canonicalizer *c, const Term *assumed, const Term *whole) {
    Decider *decider = c->decider;
    Terms *terms = decider->terms;
    const Term *count = whole->args[0];
    bool settles = c->reach == REACH_SETTLED;
    if (settles && op_of(terms->ops, (OpCode)whole->extra)->combine &&
        decide_readily(decider, assumed, term_same_as(terms, count, 1)))
        return canonical(c, assumed, term_at(terms, whole->args[1], term_integer(terms, 0)));
    DecisionMethod *method = count->traits & HAS_PRODUCT ? decide_readily : decide_indices;
    if (settles && whole->extra == OP_REDUCE_SUM &&
        method(decider, assumed, term_same_as(terms, count, 0)))
        return term_whole(terms, whole->sort, 0);
    if (decider->depth == MAX_DECISION_DEPTH)
        return whole;
    Total total = {c, terms, whole, decide_witness(decider, ++decider->depth), NULL};
    total.assumed = decide_at_witness(
        decider, term_and(terms, assumed, term_less(terms, total.position, count)));
    const Term *item = canonical(c, total.assumed, term_at(terms, whole->args[1], total.position));
    const Term *result;
    if (is_linear(whole))
        result = canonical_sum(&total, assumed, item);
    else if (is_extreme(whole) && !varies(&total, item) &&
             decide_indices(decider, assumed, term_less(terms, term_integer(terms, 0), count)))
        result = item;
    else
        result = spell(&total, assumed, item);
    decider->depth--;
    return result;
}

#include "matching/tree.h"

#include <math.h>
#include <stdlib.h>

#include "base/checked.h"

enum { ANY_OPERAND = -1, MOST_TESTS = 32 };

// Where a test looks: at an operand of a node, or at a parameter.
typedef struct Place {
    int node, index;
    bool is_param;
} Place;

typedef struct Edge Edge;

typedef struct Branch {
    Place place;
    Edge *literal_edges; // For the types whose rounding the keys do not follow.
    struct Branch *next;
} Branch;

typedef struct TreeNode {
    Branch *branches;
    EntryIndices entries; // Those whose tests end here.
} TreeNode;

// An op's id, a literal's bits with LITERAL set, or the hash of a parameter.
typedef uint64_t Key;
#define LITERAL (UINT64_C(1) << 32)

struct Edge {
    const Branch *branch; // NULL for the test of the root's op.
    Key key;
    TreeNode target;
    Edge *next_literal;
};

static Key literal_key(double value) {
    float rounded = isnan(value) ? NAN : (float)value + 0.0F; // Adding 0 turns -0 into 0.
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return LITERAL | bits;
}

static bool same_edge(const void *item, const void *key) {
    const Edge *a = item, *b = key;
    return a->branch == b->branch && a->key == b->key;
}

static uint64_t edge_hash(const Branch *branch, Key key) {
    return hash_mix(hash_mix(0, (uintptr_t)branch), key);
}

static Edge *find_edge(const Matcher *matcher, const Branch *branch, Key key) {
    return table_find(&matcher->edges, edge_hash(branch, key), same_edge,
                      &(Edge){.branch = branch, .key = key});
}

// ---- Building

typedef struct Path {
    Matcher *matcher;
    const RuleCase *rule_case;
    TreeNode *end;
    int test_count, node_count;
} Path;

static void extend(Path *path, Branch *branch, Key key) {
    Edge *edge = find_edge(path->matcher, branch, key);
    if (!edge) {
        edge = NEW(path->matcher->edges.arena, Edge);
        *edge = (Edge){.branch = branch, .key = key};
        table_add(&path->matcher->edges, edge_hash(branch, key), edge);
        if (branch && !branch->place.is_param && (key & LITERAL)) {
            edge->next_literal = branch->literal_edges;
            branch->literal_edges = edge;
        }
    }
    path->end = &edge->target;
    path->test_count++;
}

static Branch *branch_at(Path *path, Place place) {
    Branch **link = &path->end->branches;
    while (*link && ((*link)->place.node != place.node || (*link)->place.index != place.index ||
                     (*link)->place.is_param != place.is_param))
        link = &(*link)->next;
    if (!*link) {
        *link = NEW(path->matcher->edges.arena, Branch);
        (*link)->place = place;
    }
    return *link;
}

// Without an op table, only plain arithmetic can be worked out.
static bool expr_builds_ops(const Expr *expr) {
    bool builds =
        expr->kind == EXPR_CALL || (expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_TENSOR);
    for (int i = 0; i < expr->arg_count; i++)
        builds |= expr_builds_ops(&expr->args[i]);
    return builds;
}

static bool literal_key_of(Datum number, Key *key) {
    if (datum_is_number(number))
        *key = literal_key((double)datum_as_real(number));
    return datum_is_number(number);
}

// A negative axis stands for one that depends on the rank.
static bool is_plain_int(const ParamSpec *spec, Datum datum) {
    return datum.kind == DATUM_INT && dim_known(datum.integer) &&
           (datum.integer.value >= 0 || !param_is_axis(spec));
}

// False unless only one value of the parameter can match.
static bool param_key_of(Arena *arena, const ParamSpec *spec, Datum wanted, Key *key) {
    Attr attr = {0};
    if (spec->kind == PARAM_INT && is_plain_int(spec, wanted)) {
        attr = attr_int(wanted.integer.value);
    } else if (spec->kind == PARAM_FLOAT && datum_is_number(wanted)) {
        attr = attr_float(dtype_round(DTYPE_FLOAT32, (double)datum_as_real(wanted)));
    } else if (spec->kind == PARAM_STRING && wanted.kind == DATUM_STRING) {
        attr = attr_string(wanted.string);
    } else if (spec->kind == PARAM_DTYPE && wanted.kind == DATUM_DTYPE) {
        attr = attr_dtype(wanted.dtype);
    } else if (spec->kind == PARAM_INTS && wanted.kind == DATUM_LIST) {
        int64_t *ints = NEW_ARRAY(arena, int64_t, wanted.count);
        for (int i = 0; i < wanted.count; i++) {
            if (!is_plain_int(spec, wanted.items[i]))
                return false;
            ints[i] = wanted.items[i].integer.value;
        }
        attr = (Attr){.kind = ATTR_INTS, .count = wanted.count, .ints = ints};
    }
    *key = attr_hash(0, attr);
    return attr.kind != ATTR_NONE;
}

// Of a parameter, or of a literal operand if `spec` is NULL.
static void add_value_test(Path *path, Place place, const ParamSpec *spec, const Expr *expr) {
    Arena *arena = path->matcher->edges.arena;
    ArenaMark mark = arena_mark(arena);
    Error error;
    DimTable dims = dim_table(arena);
    Builder builder = {.arena = arena, .dims = &dims, .error = &error};
    Interpreter in = {.builder = &builder,
                      .slots = NEW_ARRAY(arena, Datum, path->rule_case->slot_count)};
    Datum value;
    Key key = 0;
    bool has_key = !expr_builds_ops(expr) && interpret(&in, expr, &value) == OUTCOME_VALUE &&
                   (spec ? param_key_of(arena, spec, value, &key) : literal_key_of(value, &key));
    arena_rewind(arena, mark);
    if (has_key)
        extend(path, branch_at(path, place), key);
}

static bool is_call(const Pattern *pattern) {
    return pattern->kind == PATTERN_CALL || pattern->kind == PATTERN_OUTPUTS;
}

// Adds the tests below a call, whose node is the last one found.
static void add_operand_tests(Path *path, const Pattern *call) {
    int node = path->node_count++;
    for (int i = 0; i < call->op->param_count; i++)
        if (call->params[i].kind == PARAM_PATTERN_EQUAL)
            add_value_test(path, (Place){node, i, true}, &call->op->params[i],
                           call->params[i].value);
    bool either_order = (call->op->flags & OP_COMMUTATIVE) != 0, after_run = false;
    for (int i = 0; i < call->operand_count && path->test_count < MOST_TESTS; i++) {
        const Pattern *operand = &call->operands[i];
        Place place = {node, either_order || after_run ? ANY_OPERAND : i, false};
        if (operand->kind == PATTERN_LITERAL) {
            add_value_test(path, place, NULL, operand->literal);
        } else if (operand->kind == PATTERN_CALL) {
            extend(path, branch_at(path, place), (Key)operand->op->id);
            add_operand_tests(path, operand);
        }
        // A second search among many operands would be quadratic.
        bool searched = place.index == ANY_OPERAND && operand->kind != PATTERN_RUN &&
                        operand->kind != PATTERN_ANY;
        if (searched && (after_run || call->operand_count > 2))
            return;
        after_run |= operand->kind == PATTERN_RUN || operand->kind == PATTERN_OUTPUTS;
    }
}

static int pattern_depth(const Pattern *pattern) {
    int64_t deepest = 0;
    for (int i = 0; is_call(pattern) && i < pattern->operand_count; i++)
        deepest = max_i64(deepest, pattern_depth(&pattern->operands[i]));
    return (int)deepest + is_call(pattern);
}

static void add_entry(Matcher *matcher, Entry entry) {
    Arena *arena = matcher->edges.arena;
    const Pattern *root = &entry.rule_case->roots[entry.root];
    Path path = {.matcher = matcher, .rule_case = entry.rule_case};
    extend(&path, NULL, (Key)root->op->id);
    add_operand_tests(&path, root);
    PUSH(arena, path.end->entries, matcher->entries.count);
    PUSH(arena, matcher->entries, entry);
    matcher->depth = (int)max_i64(matcher->depth, pattern_depth(root));
}

typedef struct Ranked {
    const Rule *rule;
    int position;
} Ranked;

static int compare_ranks(const void *left, const void *right) {
    const Ranked *a = left, *b = right;
    if (a->rule->priority != b->rule->priority)
        return a->rule->priority > b->rule->priority ? -1 : 1;
    return a->position - b->position;
}

Matcher *matcher_new(Arena *arena, const Rule *const *rules, int count) {
    Matcher *matcher = NEW(arena, Matcher);
    matcher->edges.arena = arena;
    Ranked *ranked = NEW_ARRAY(arena, Ranked, count);
    for (int i = 0; i < count; i++)
        ranked[i] = (Ranked){rules[i], i};
    qsort(ranked, (size_t)count, sizeof *ranked, compare_ranks);
    for (int i = 0; i < count; i++) {
        const Rule *rule = ranked[i].rule;
        for (int c = 0; c < rule->case_count; c++)
            for (int root = 0; root < rule->cases[c].root_count; root++)
                add_entry(matcher, (Entry){rule, &rule->cases[c], root});
    }
    return matcher;
}

int matcher_depth(const Matcher *matcher) {
    return matcher->depth;
}

// ---- Searching

typedef struct Search {
    const Matcher *matcher;
    Arena *arena;
    const Node *nodes[MOST_TESTS + 1];
    EntryIndices found;
} Search;

static void add_candidate(Search *search, int entry) {
    EntryIndices *found = &search->found;
    int at = found->count;
    while (at > 0 && found->items[at - 1] > entry)
        at--;
    if (at > 0 && found->items[at - 1] == entry)
        return;
    PUSH(search->arena, *found, entry);
    memmove(&found->items[at + 1], &found->items[at],
            (size_t)(found->count - 1 - at) * sizeof entry);
    found->items[at] = entry;
}

static void visit(Search *search, const TreeNode *tree, int node_count);

static void follow(Search *search, const Branch *branch, const Value *value, int node_count) {
    const Tensor *constant = value->constant;
    if (value->producer) {
        const Edge *edge = find_edge(search->matcher, branch, (Key)value->producer->op->id);
        search->nodes[node_count] = value->producer;
        if (edge)
            visit(search, &edge->target, node_count + 1);
    } else if (!branch->literal_edges || !constant || !constant->data || constant->count == 0) {
        return;
    } else if (dtype_is_float(constant->dtype) && dtype_size(constant->dtype) < 4) {
        for (const Edge *edge = branch->literal_edges; edge; edge = edge->next_literal)
            visit(search, &edge->target, node_count);
    } else {
        const Edge *edge =
            find_edge(search->matcher, branch, literal_key(tensor_float(constant, 0)));
        if (edge)
            visit(search, &edge->target, node_count);
    }
}

static void visit(Search *search, const TreeNode *tree, int node_count) {
    for (int i = 0; i < tree->entries.count; i++)
        add_candidate(search, tree->entries.items[i]);
    for (const Branch *branch = tree->branches; branch; branch = branch->next) {
        const Node *node = search->nodes[branch->place.node];
        if (branch->place.is_param) {
            Key key = attr_hash(0, node->params[branch->place.index]);
            const Edge *edge = find_edge(search->matcher, branch, key);
            if (edge)
                visit(search, &edge->target, node_count);
            continue;
        }
        int operand = branch->place.index;
        int end = operand == ANY_OPERAND ? node->operand_count
                                         : (int)min_i64(operand + 1, node->operand_count);
        for (int i = operand == ANY_OPERAND ? 0 : operand; i < end; i++)
            follow(search, branch, node->inputs[i], node_count);
    }
}

EntryIndices tree_candidates(const Matcher *matcher, Arena *arena, const Node *node) {
    const Edge *edge = find_edge(matcher, NULL, (Key)node->op->id);
    if (!edge)
        return (EntryIndices){0};
    Search search = {.matcher = matcher, .arena = arena, .nodes = {node}};
    visit(&search, &edge->target, 1);
    return search.found;
}

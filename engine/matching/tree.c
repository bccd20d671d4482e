#include "matching/tree.h"

#include <math.h>
#include <stdlib.h>

#include "base/checked.h"

enum { ANY_OPERAND = -1, MOST_TESTS = 32 };

// Where a test looks.
typedef struct Place {
    int node, operand;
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

// An op's id, or a literal's bits with LITERAL set.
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
        if (branch && (key & LITERAL)) {
            edge->next_literal = branch->literal_edges;
            branch->literal_edges = edge;
        }
    }
    path->end = &edge->target;
    path->test_count++;
}

static Branch *branch_at(Path *path, Place place) {
    Branch **link = &path->end->branches;
    while (*link && ((*link)->place.node != place.node || (*link)->place.operand != place.operand))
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

static void add_literal_test(Path *path, Place place, const Expr *literal) {
    Arena *arena = path->matcher->edges.arena;
    ArenaMark mark = arena_mark(arena);
    Error error;
    DimTable dims = dim_table(arena);
    Builder builder = {.arena = arena, .dims = &dims, .error = &error};
    Interpreter in = {.builder = &builder,
                      .slots = NEW_ARRAY(arena, Datum, path->rule_case->slot_count)};
    Datum number;
    bool is_number = !expr_builds_ops(literal) &&
                     interpret(&in, literal, &number) == OUTCOME_VALUE && datum_is_number(number);
    arena_rewind(arena, mark);
    if (is_number)
        extend(path, branch_at(path, place), literal_key((double)datum_as_real(number)));
}

static bool is_call(const Pattern *pattern) {
    return pattern->kind == PATTERN_CALL || pattern->kind == PATTERN_OUTPUTS;
}

// Adds the tests below a call, whose node is the last one found.
static void add_operand_tests(Path *path, const Pattern *call) {
    int node = path->node_count++;
    bool either_order = (call->op->flags & OP_COMMUTATIVE) != 0, after_run = false;
    for (int i = 0; i < call->operand_count && path->test_count < MOST_TESTS; i++) {
        const Pattern *operand = &call->operands[i];
        Place place = {node, either_order || after_run ? ANY_OPERAND : i};
        if (operand->kind == PATTERN_LITERAL) {
            add_literal_test(path, place, operand->literal);
        } else if (operand->kind == PATTERN_CALL) {
            extend(path, branch_at(path, place), (Key)operand->op->id);
            add_operand_tests(path, operand);
        }
        // A second search among many operands would be quadratic.
        bool searched = place.operand == ANY_OPERAND && operand->kind != PATTERN_RUN &&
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
        int operand = branch->place.operand;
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

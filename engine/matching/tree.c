// Building and searching the decision tree, which is a discrimination net.
//
// Each pattern is flattened into a list of tests, in depth-first order. For Relu(Add(x, 1)) they
// are that the root is a Relu, that its operand comes from an Add, and that some operand of the Add
// is the literal 1. Variables need no test. The list is inserted into a trie, so patterns that
// start alike share their tests.
//
// A node of the trie has a branch for each site that some pattern tests next, and a branch has an
// edge for each value that is expected there. All the edges are in one hash table. A search looks
// at each branch's site in the graph, follows the edge for what it finds, and collects the patterns
// that end on its way. Patterns are numbered by priority, and are returned in that order.
#include "matching/tree.h"

#include <math.h>
#include <stdlib.h>

#include "base/checked.h"

enum { ANY_OPERAND = -1, MAX_TESTS = 32 };

typedef enum Test {
    TEST_SOURCE,  // What makes an operand: an op or a literal.
    TEST_SHARING, // Whether an operand has other readers.
    TEST_PARAM,
} Test;

// Where a test looks: at an operand or a parameter of one of the nodes found so far.
typedef struct TestSite {
    int node, index;
    Test test;
} TestSite;

typedef struct TreeEdge TreeEdge;

typedef struct Branch {
    TestSite place;
    uint64_t keys; // The key_bit of each edge, which spares most searches that would fail.
    TreeEdge *literal_edges; // For the types whose rounding the keys do not follow.
    struct Branch *next;
} Branch;

typedef struct TreeNode {
    Branch *branches;
    EntryIndices entries; // Those whose tests end here.
} TreeNode;

// An op's id, a literal's bits with LITERAL set, or the hash of a parameter.
typedef uint64_t Key;
#define LITERAL (UINT64_C(1) << 32)

struct TreeEdge {
    const Branch *branch; // NULL for the test of the root's op.
    Key key;
    TreeNode target;
    TreeEdge *next_literal;
};

static Key literal_key(double value) {
    float rounded = isnan(value) ? NAN : (float)value + 0.0F; // Adding 0 turns -0 into 0.
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return LITERAL | bits;
}

static bool same_edge(const void *item, const void *key) {
    const TreeEdge *a = item, *b = key;
    return a->branch == b->branch && a->key == b->key;
}

static uint64_t edge_hash(const Branch *branch, Key key) {
    return hash_mix(hash_mix(0, (uintptr_t)branch), key);
}

static uint64_t key_bit(Key key) {
    return UINT64_C(1) << (key ^ key >> 23) % 64; // Round literals differ in their exponents.
}

static inline TreeEdge *find_edge(const Matcher *matcher, const Branch *branch, Key key) {
    if (branch && !(branch->keys & key_bit(key)))
        return NULL;
    return table_find(&matcher->edges, edge_hash(branch, key), same_edge,
                      &(TreeEdge){.branch = branch, .key = key});
}

// ---- Building

typedef struct TreePath {
    Matcher *matcher;
    const RuleCase *rule_case;
    TreeNode *end;
    int test_count, node_count;
} TreePath;

static void extend(TreePath *path, Branch *branch, Key key) {
    TreeEdge *edge = find_edge(path->matcher, branch, key);
    if (!edge) {
        edge = NEW(path->matcher->edges.arena, TreeEdge);
        *edge = (TreeEdge){.branch = branch, .key = key};
        table_add(&path->matcher->edges, edge_hash(branch, key), edge);
        if (branch)
            branch->keys |= key_bit(key);
        if (branch && branch->place.test == TEST_SOURCE && (key & LITERAL)) {
            edge->next_literal = branch->literal_edges;
            branch->literal_edges = edge;
        }
    }
    path->end = &edge->target;
    path->test_count++;
}

static Branch *branch_at(TreePath *path, TestSite place) {
    Branch **link = &path->end->branches;
    while (*link && ((*link)->place.node != place.node || (*link)->place.index != place.index ||
                     (*link)->place.test != place.test))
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
static void add_value_test(TreePath *path, TestSite place, const ParamSpec *spec,
                           const Expr *expr) {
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
static void add_operand_tests(TreePath *path, const Pattern *call) {
    int node = path->node_count++;
    for (int i = 0; i < call->op->param_count; i++)
        if (call->params[i].kind == PARAM_PATTERN_EQUAL)
            add_value_test(path, (TestSite){node, i, TEST_PARAM}, &call->op->params[i],
                           call->params[i].value);
    bool either_order = (call->op->flags & OP_COMMUTATIVE) != 0, after_run = false;
    for (int i = 0; i < call->operand_count && path->test_count < MAX_TESTS; i++) {
        // Of a run with a pattern, the first item is tested.
        const Pattern *written = &call->operands[i];
        const Pattern *operand = written->kind == PATTERN_EACH ? written->operands : written;
        TestSite place = {node, either_order || after_run ? ANY_OPERAND : i, TEST_SOURCE};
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
        after_run |= pattern_is_run(written);
    }
}

static void note_inner_height(Matcher *matcher, const Op *op, int height) {
    while (matcher->inner_heights.count <= op->id)
        PUSH(matcher->edges.arena, matcher->inner_heights, 0);
    if (matcher->inner_heights.items[op->id] < height)
        matcher->inner_heights.items[op->id] = height;
}

// Also notes the heights of the calls within it.
static int measure_height(Matcher *matcher, const Pattern *call) {
    int highest = 0;
    for (int i = 0, count = pattern_part_count(call); i < count; i++) {
        const Pattern *inner = pattern_part(call, i);
        inner = inner && inner->kind == PATTERN_EACH ? inner->operands : inner;
        if (!inner || !is_call(inner))
            continue;
        int height = measure_height(matcher, inner);
        note_inner_height(matcher, inner->op, height);
        highest = height > highest ? height : highest;
    }
    return highest + 1;
}

static bool reads_variable(const Pattern *call, int slot) {
    for (int i = 0; i < call->operand_count; i++)
        if (call->operands[i].kind == PATTERN_ANY && call->operands[i].slot == slot)
            return slot != NO_SLOT;
    return false;
}

// Roots are distinct nodes, so an operand that two of them name has several readers. Few have.
static void add_sharing_test(TreePath *path, const Pattern *root) {
    const RuleCase *rule_case = path->rule_case;
    if (root->operand_count == 0 || root->operands[0].kind != PATTERN_ANY)
        return;
    for (const Pattern *other = rule_case->roots; other < rule_case->roots + rule_case->root_count;
         other++) {
        if (other != root && reads_variable(other, root->operands[0].slot)) {
            int operand = root->op->flags & OP_COMMUTATIVE ? ANY_OPERAND : 0;
            extend(path, branch_at(path, (TestSite){0, operand, TEST_SHARING}), 0);
            return;
        }
    }
}

static void add_entry(Matcher *matcher, PatternEntry entry) {
    Arena *arena = matcher->edges.arena;
    const Pattern *root = &entry.rule_case->roots[entry.root];
    TreePath path = {.matcher = matcher, .rule_case = entry.rule_case};
    extend(&path, NULL, (Key)root->op->id);
    add_sharing_test(&path, root);
    add_operand_tests(&path, root);
    entry.height = measure_height(matcher, root);
    PUSH(arena, path.end->entries, matcher->entries.count);
    PUSH(arena, matcher->entries, entry);
}

typedef struct RankedRule {
    const Rule *rule;
    int position;
} RankedRule;

static int compare_ranks(const void *left, const void *right) {
    const RankedRule *a = left, *b = right;
    if (a->rule->phase != b->rule->phase)
        return a->rule->phase > b->rule->phase ? -1 : 1;
    if (a->rule->priority != b->rule->priority)
        return a->rule->priority > b->rule->priority ? -1 : 1;
    return a->position - b->position;
}

Matcher *matcher_new(Arena *arena, const Rule *const *rules, int count) {
    Matcher *matcher = NEW(arena, Matcher);
    matcher->edges.arena = arena;
    RankedRule *ranked = NEW_ARRAY(arena, RankedRule, count);
    for (int i = 0; i < count; i++)
        ranked[i] = (RankedRule){rules[i], i};
    qsort(ranked, (size_t)count, sizeof *ranked, compare_ranks);
    for (int i = 0; i < count; i++) {
        const Rule *rule = ranked[i].rule;
        for (int c = 0; c < rule->case_count; c++)
            for (int root = 0; root < rule->cases[c].root_count; root++)
                add_entry(matcher, (PatternEntry){rule, &rule->cases[c], .root = root});
    }
    return matcher;
}

int64_t matcher_first_phase(const Matcher *matcher) {
    return matcher->entries.count ? max_i64(matcher->entries.items[0].rule->phase, 0) : 0;
}

int matcher_inner_height(const Matcher *matcher, const Op *op) {
    return op->id < matcher->inner_heights.count ? matcher->inner_heights.items[op->id] : 0;
}

// ---- Searching

typedef struct Search {
    const Matcher *matcher;
    Arena *arena;
    int depth;
    const Node **nodes; // Room for MAX_TESTS + 1.
    EntryIndices found;
} Search;

static void add_candidate(Search *search, int entry) {
    if (search->matcher->entries.items[entry].height <= search->depth)
        return;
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
    if (branch->place.test == TEST_SHARING) {
        if (value->use_count != 1) // A draft's readers are not counted.
            visit(search, &find_edge(search->matcher, branch, 0)->target, node_count);
    } else if (value->producer) {
        const TreeEdge *edge = find_edge(search->matcher, branch, (Key)value->producer->op->id);
        search->nodes[node_count] = value->producer;
        if (edge)
            visit(search, &edge->target, node_count + 1);
    } else if (!branch->literal_edges || !constant || !constant->data || constant->count == 0) {
        return;
    } else if (dtype_is_float(constant->dtype) && dtype_size(constant->dtype) < 4) {
        for (const TreeEdge *edge = branch->literal_edges; edge; edge = edge->next_literal)
            visit(search, &edge->target, node_count);
    } else {
        const TreeEdge *edge =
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
        if (branch->place.test == TEST_PARAM) {
            Key key = attr_hash(0, node->params[branch->place.index]);
            const TreeEdge *edge = find_edge(search->matcher, branch, key);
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

EntryIndices tree_candidates(const Matcher *matcher, Arena *arena, const Node *node, int depth) {
    const TreeEdge *edge = find_edge(matcher, NULL, (Key)node->op->id);
    if (!edge)
        return (EntryIndices){0};
    const Node *nodes[MAX_TESTS + 1];
    nodes[0] = node;
    Search search = {.matcher = matcher, .arena = arena, .depth = depth, .nodes = nodes};
    visit(&search, &edge->target, 1);
    return search.found;
}

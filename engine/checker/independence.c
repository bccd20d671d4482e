// A rule with n alternatives of two sides each has 2^n cases. Where the two sides are always equal,
// as Not(Not(x)) and x are, n lemmas and one case do as well.
//
// Take two cases A and B that have the same clauses and result, and whose patterns differ only in
// one operand: B has Q where A has P. Suppose that the lemma `Q => P` is proved, bit for bit. In
// any graph that B matches, put P in the place of Q. No value changes, and A matches the new graph
// with the same variables. So if A is right there, B is right in the first graph. B is then
// dropped. A always comes later in the rule than B, so each chain of such steps ends at a case that
// is checked.
//
// The clauses must not be able to tell the two graphs apart. So nothing may read a name for Q or P
// itself, and no clause may count readers. The lemma may assume the rule's first `where` clauses,
// as far as they read only Q's variables.
#include "checker/independence.h"

#include "language/code.h"

// Below this, lemmas would cost more than they save.
enum { FEWEST_CASES = 9, MOST_LEMMAS = 64, MOST_CALLS = 64, MOST_BYTES = 128 << 20 };

// A case, and a label for each slot that is mentioned more than once. Two slots have two labels.
typedef struct LabelledCase {
    const RuleCase *rule_case;
    const char **labels; // NULL for a name that nothing reads.
    const char *body;    // As text.
} LabelledCase;

// An operand of a case's pattern.
typedef struct Site {
    const LabelledCase *within;
    const Pattern *operand;
} Site;

typedef struct Reduction {
    Arena *arena;
    const Rule *rule;
    LemmaProver *prove;
    void *context;
    Table sites;  // Of the later cases, by the text of all that surrounds them.
    Table lemmas; // By their text. Those that are proved have a value.
    int lemmas_tried;
} Reduction;

// ---- Cases as text, which is equal only if they are

static void add_slot(Text *text, const LabelledCase *of, int slot) {
    if (slot != NO_SLOT && of->labels[slot])
        text_format(text, "<%s>", of->labels[slot]);
}

static void add_expr(Text *text, const LabelledCase *of, const Expr *expr) {
    text_format(text, "(%d ", expr->kind);
    if (expr->kind == EXPR_VARIABLE || expr->kind == EXPR_LET || expr->kind == EXPR_COMPREHENSION)
        add_slot(text, of, expr->slot);
    else if (expr->kind == EXPR_STRING)
        text_add_json(text, expr->string);
    else if (expr->kind == EXPR_CALL || expr->kind == EXPR_OP_NAME)
        text_format(text, "%d", expr->op->id);
    else if (expr->kind == EXPR_BOOL || expr->kind == EXPR_INT || expr->kind == EXPR_FLOAT)
        text_format(text, "%lld", (long long)expr->integer); // A float by its bits.
    else
        text_format(text, "%d",
                    expr->kind == EXPR_DTYPE     ? (int)expr->dtype
                    : expr->kind == EXPR_BUILTIN ? (int)expr->builtin
                    : expr->kind == EXPR_KEYWORD ? expr->param
                                                 : 0);
    for (int i = 0; i < expr->arg_count; i++)
        add_expr(text, of, &expr->args[i]);
    text_add(text, ")");
}

// `gap`, which may be NULL, is left out.
static void add_pattern(Text *text, const LabelledCase *of, const Pattern *pattern,
                        const Pattern *gap) {
    if (pattern == gap) {
        text_add(text, "?");
        return;
    }
    text_format(text, "[%d %d %d", pattern->kind, pattern->op ? pattern->op->id : 0,
                pattern->output);
    add_slot(text, of, pattern->slot);
    add_slot(text, of, pattern->alias);
    text_add(text, "*");
    add_slot(text, of, pattern->rest_slot);
    if (pattern->literal)
        add_expr(text, of, pattern->literal);
    for (int i = 0; pattern->op && i < pattern->op->param_count; i++) {
        text_format(text, ",%d", pattern->params[i].kind);
        add_slot(text, of, pattern->params[i].slot);
        if (pattern->params[i].value)
            add_expr(text, of, pattern->params[i].value);
    }
    for (int i = 0; i < pattern_part_count(pattern); i++)
        if (pattern_part(pattern, i))
            add_pattern(text, of, pattern_part(pattern, i), gap);
    text_add(text, "]");
}

static const char *surroundings(Arena *arena, Site site) {
    const RuleCase *rule_case = site.within->rule_case;
    Text text = {.arena = arena};
    for (int i = 0; i < rule_case->root_count; i++)
        add_pattern(&text, site.within, &rule_case->roots[i], site.operand);
    text_format(&text, "%d%s", rule_case->list_result, site.within->body);
    return text_string(&text);
}

static LabelledCase *label_case(Arena *arena, const RuleCase *rule_case) {
    LabelledCase *labelled = NEW(arena, LabelledCase);
    *labelled =
        (LabelledCase){rule_case, NEW_ARRAY(arena, const char *, rule_case->slot_count), ""};
    int *counts = NEW_ARRAY(arena, int, rule_case->slot_count);
    for (int i = 0; i < rule_case->root_count; i++)
        pattern_count_names(&rule_case->roots[i], true, counts);
    Table taken = {.arena = arena};
    for (int slot = 0, others = 0; slot < rule_case->slot_count; slot++) {
        const char *name = rule_case->slot_names[slot];
        if (counts[slot] == 1 && !expr_reads_slot(rule_body(rule_case), slot))
            continue;
        bool is_named = counts[slot] > 0 && !map_get(&taken, name);
        labelled->labels[slot] = is_named ? name : arena_format(arena, "%d", others++);
        *map_slot(&taken, name) = labelled;
    }
    Text body = {.arena = arena};
    add_slot(&body, labelled, rule_case->out_slot);
    add_expr(&body, labelled, rule_body(rule_case));
    labelled->body = text_string(&body);
    return labelled;
}

// ---- Lemmas

static bool is_read(const LabelledCase *of, int slot) {
    return slot != NO_SLOT && of->labels[slot];
}

static bool has_read_name(Site site) {
    return (site.operand->kind != PATTERN_ANY && is_read(site.within, site.operand->slot)) ||
           is_read(site.within, site.operand->alias);
}

// What turns P, of case A, into an expression over the variables that Q binds in case B.
typedef struct Translation {
    Arena *arena;
    const LabelledCase *a, *b;
    const int *bound; // For each slot of B, how often Q names it.
} Translation;

static bool translate_name(const Translation *translation, int slot, Expr *variable) {
    const LabelledCase *b = translation->b;
    for (int i = 0; is_read(translation->a, slot) && i < b->rule_case->slot_count; i++) {
        *variable = (Expr){.kind = EXPR_VARIABLE, .slot = i};
        if (translation->bound[i] && b->labels[i] &&
            string_equal(b->labels[i], translation->a->labels[slot]))
            return true;
    }
    return false;
}

// False unless the expression is sure to build something that the pattern matches.
static bool translate(const Translation *translation, const Pattern *pattern, Expr *expr) {
    if (has_read_name((Site){translation->a, pattern}))
        return false;
    if (pattern->kind == PATTERN_ANY)
        return translate_name(translation, pattern->slot, expr);
    if (pattern->kind == PATTERN_LITERAL) {
        *expr = *pattern->literal;
        return !expr_binds_slots(expr);
    }
    const Op *op = pattern->op;
    if (pattern->kind != PATTERN_CALL || pattern->output != 0 || pattern->operand_count == 0 ||
        op->operands->inner_dtypes || op->flags & (OP_RANDOM | OP_LIST_RESULT) ||
        pattern->rest_slot != NO_SLOT)
        return false;
    Expr *args = NEW_ARRAY(translation->arena, Expr, pattern_part_count(pattern));
    *expr = (Expr){.kind = EXPR_CALL, .op = op, .args = args, .arg_count = pattern->operand_count};
    for (int i = 0; i < pattern->operand_count; i++)
        if (!translate(translation, &pattern->operands[i], &args[i]))
            return false;
    for (int i = 0; i < op->param_count; i++) {
        const ParamPattern *param = &pattern->params[i];
        if (param->kind == PARAM_PATTERN_DEFAULT)
            continue;
        // Building a node may respell a list or an axis, and the pattern would then miss it.
        if (param->kind != PARAM_PATTERN_EQUAL || op->normalize || expr_binds_slots(param->value))
            return false;
        args[expr->arg_count++] = expr_with_args(
            translation->arena, (Expr){.kind = EXPR_KEYWORD, .param = i}, 1, param->value);
    }
    return true;
}

static bool reads_only(const Expr *expr, const int *bound) {
    bool only = !expr_binds_slots(expr) && (expr->kind != EXPR_VARIABLE || bound[expr->slot]);
    for (int i = 0; i < expr->arg_count && only; i++)
        only = reads_only(&expr->args[i], bound);
    return only;
}

// `Q => P`, or NULL if it cannot be stated.
static const RuleCase *state_lemma(Arena *arena, Site q, Site p) {
    const RuleCase *b = q.within->rule_case;
    int *bound = NEW_ARRAY(arena, int, b->slot_count);
    pattern_count_names(q.operand, true, bound);
    Expr result;
    if (q.operand->kind != PATTERN_CALL || p.operand->kind == PATTERN_LITERAL || has_read_name(q) ||
        !translate(&(Translation){arena, p.within, q.within, bound}, p.operand, &result))
        return NULL;
    VEC(Expr) steps = {0};
    for (const Expr *clause = rule_body(b)->args; clause->kind == EXPR_WHERE; clause++)
        if (reads_only(clause, bound))
            PUSH(arena, steps, *clause);
    PUSH(arena, steps, result);
    Expr body = expr_with_args(arena, (Expr){.kind = EXPR_BLOCK}, steps.count, steps.items);
    RuleCase lemma = {.roots = q.operand,
                      .root_count = 1,
                      .out_slot = b->out_slot,
                      .decoded_body = COPY_ARRAY(arena, Expr, &body, 1),
                      .slot_count = b->slot_count,
                      .slot_names = b->slot_names};
    return COPY_ARRAY(arena, RuleCase, &lemma, 1);
}

static bool is_interchangeable(Reduction *reduction, Site q, Site p) {
    Arena *arena = reduction->arena;
    Text text = {.arena = arena}, other = {.arena = arena};
    add_pattern(&text, q.within, q.operand, NULL);
    add_pattern(&other, p.within, p.operand, NULL);
    if (string_equal(text_string(&text), text_string(&other)))
        return true;
    const RuleCase *lemma = state_lemma(arena, q, p);
    if (!lemma)
        return false;
    add_expr(&text, q.within, rule_body(lemma));
    size_t known = reduction->lemmas.count;
    void **proved = map_slot(&reduction->lemmas, text_string(&text));
    if (reduction->lemmas.count > known && reduction->lemmas_tried++ < MOST_LEMMAS) {
        Rule rule = *reduction->rule;
        rule.real = false;
        rule.cases = lemma;
        rule.case_count = 1;
        *proved = reduction->prove(reduction->context, &rule) ? reduction : NULL;
    }
    return *proved;
}

// ---- Cases

// Notes the operands below a pattern for the earlier cases, and sets `*implied` if one of them
// shows that this case follows from a later one. Returns whether a later case differs only down
// there, in which event nothing further up is worth a lemma.
static bool visit_sites(Reduction *reduction, const LabelledCase *of, const Pattern *pattern,
                        bool *implied) {
    bool differs_below = false;
    for (int i = 0; i < pattern->operand_count; i++) {
        Site site = {of, &pattern->operands[i]};
        bool differs = visit_sites(reduction, of, site.operand, implied);
        if (pattern_is_run(site.operand) || reduction->arena->bytes > MOST_BYTES)
            continue;
        void **later = map_slot(&reduction->sites, surroundings(reduction->arena, site));
        if (*later && !differs && !*implied)
            *implied = is_interchangeable(reduction, site, *(const Site *)*later);
        differs_below |= differs || *later;
        *later = *later ? *later : COPY_ARRAY(reduction->arena, Site, &site, 1);
    }
    return differs_below;
}

static bool counts_readers(const Expr *expr) {
    bool counts = expr->kind == EXPR_BUILTIN && expr->builtin == BUILTIN_USES;
    for (int i = 0; i < expr->arg_count && !counts; i++)
        counts = counts_readers(&expr->args[i]);
    return counts;
}

const Rule *rule_without_implied_cases(Arena *arena, const Rule *rule, LemmaProver *prove,
                                       void *context) {
    if (rule->kind != RULE_REWRITE || rule->case_count < FEWEST_CASES)
        return rule;
    Arena scratch = {0};
    Reduction reduction = {&scratch, rule, prove, context, {.arena = &scratch}, {.arena = &scratch},
                           0};
    RuleCase *cases = NEW_ARRAY(arena, RuleCase, rule->case_count);
    int first = rule->case_count;
    for (int i = rule->case_count - 1; i >= 0; i--) {
        const RuleCase *rule_case = &rule->cases[i];
        bool implied = false;
        if (scratch.bytes < MOST_BYTES && !counts_readers(rule_body(rule_case)) &&
            case_count_calls(rule_case) <= MOST_CALLS) {
            const LabelledCase *labelled = label_case(&scratch, rule_case);
            for (int root = 0; root < rule_case->root_count; root++)
                visit_sites(&reduction, labelled, &rule_case->roots[root], &implied);
        }
        if (!implied)
            cases[--first] = *rule_case;
    }
    arena_free(&scratch);
    Rule *reduced = COPY_ARRAY(arena, Rule, rule, 1);
    reduced->cases = cases + first;
    reduced->case_count = rule->case_count - first;
    return reduced;
}

// The prover: a proof for every rank and size if it can find one, and otherwise one within bounds.
//
//   terms/     formulas, and the meanings of the elementwise ops
//   indices/   deciding formulas about ranks, sizes and indices
//   solve/     deciding formulas: algebra, trying every value, Z3
//   symbolic/  running a rule's clauses on unknowns
//   any_rank/  tensors of any rank, for `proved`
//   sized/     tensors of known sizes, for `bounded`
//   enumerate/ listing the instances within bounds
#include "prove/prove.h"

#include "base/checked.h"
#include "prove/any_rank/any_rank.h"
#include "prove/sized/sized.h"

// For each case, in Terms.work. The second is shared among a rule's cases, down to the third.
enum { ANY_RANK_BUDGET = 24000000, BOUNDED_BUDGET = 2400000, MIN_BOUNDED_BUDGET = 480000 };

// A rule's cases mostly ask the same questions, so they share their answers.
struct Prover {
    Terms terms;
    Decider decider;
    const Rule *rule;
    const char *stopped_at; // Once a case has no proof for any rank, the others need none.
    Covered covered;        // Then, what has been covered of every case so far.
    BoundsLegend legend;
};

Prover *prover_new(const OpTable *ops, const Rule *rule) {
    Arena arena = {0};
    Prover *prover = NEW(&arena, Prover);
    terms_init(&prover->terms, ops, arena);
    prover->decider = decider_new(&prover->terms);
    prover->rule = rule;
    return prover;
}

void prover_free(Prover *prover) {
    decider_close(&prover->decider);
    Terms terms = prover->terms; // The prover itself is in their arena.
    terms_free(&terms);
}

static bool has_let(const Expr *block) {
    for (int i = 0; i < block->arg_count; i++)
        if (block->args[i].kind == EXPR_LET)
            return true;
    return false;
}

// A view op is a view of its operands, whatever its parameters are.
static bool is_view_of_operands(const Rule *rule, const RuleCase *rule_case) {
    const Pattern *root = &rule_case->roots[0];
    const Expr *target = &rule_body(rule_case)->args[rule_body(rule_case)->arg_count - 1];
    return rule->kind == RULE_INPLACE && !rule->modifies && rule_case->root_count == 1 &&
           (root->op->flags & OP_VIEW) && root->operand_count == 1 &&
           !has_let(rule_body(rule_case)) && target->kind == EXPR_VARIABLE &&
           root->operands[0].slot == target->slot;
}

static Proof prove_with(Prover *prover, Path base, Refuter refuter, Arena *arena) {
    prover->decider.limit = prover->terms.work + ANY_RANK_BUDGET;
    const char *obstacle;
    if (!prover->stopped_at && any_rank_prove(base, &obstacle))
        return (Proof){PROOF_COMPLETE, "for every dtype, rank, size and value"};
    bool is_first = !prover->stopped_at;
    const char *label = prover->rule->case_count > 1 ? base.rule_case->label : NULL;
    if (is_first)
        prover->stopped_at =
            arena_format(&prover->terms.arena, "the proof for every shape stopped%s%s%s at %s",
                         label ? ", for " : "", label ? label : "", label ? "," : "", obstacle);
    int64_t budget = max_i64(BOUNDED_BUDGET / prover->rule->case_count, MIN_BOUNDED_BUDGET);
    const Schedule *schedule = schedule_new(&prover->terms.arena, base.rule_case);
    Covered covered;
    obstacle = sized_prove_within_bounds(base, schedule, refuter, budget, &covered);
    if (obstacle)
        return (Proof){PROOF_NONE,
                       arena_format(arena, "no proof: %s; %s", obstacle, prover->stopped_at)};
    if (!is_first)
        covered_narrow(&covered, &prover->covered);
    prover->covered = covered;
    schedule_describe(schedule, &prover->terms.arena, &prover->legend);
    return (Proof){PROOF_BOUNDED,
                   arena_format(arena, "%s; %s", covered_describe(&covered, &prover->legend, arena),
                                prover->stopped_at)};
}

Proof prove_case(Prover *prover, const RuleCase *rule_case, Refuter refuter, Arena *arena) {
    const Rule *rule = prover->rule;
    if (is_view_of_operands(rule, rule_case))
        return (Proof){PROOF_COMPLETE, "the op is a view, whatever its parameters"};
    Terms *terms = &prover->terms;
    Arena drafts = {0};
    DimTable dims = dim_table(&terms->arena);
    Error error;
    Builder builder = {.arena = &drafts, .ops = terms->ops, .dims = &dims, .error = &error};
    Path base = path_new(&prover->decider, &builder, rule, rule_case);
    Proof proof = prove_with(prover, base, refuter, arena);
    arena_free(&drafts);
    const char *failure = prover->decider.solver.failure;
    return failure ? (Proof){PROOF_FAILED, arena_format(arena, "%s", failure)} : proof;
}

// The prover: a proof for every rank and size if it can find one, and otherwise one within bounds.
//
//   terms/     formulas, and the meanings of the elementwise ops
//   solve/     deciding formulas: algebra, trying every value, Z3
//   symbolic/  running a rule's clauses on unknowns
//   any_rank/  tensors of any rank, for `proved`
//   sized/     tensors of known sizes, for `bounded`
#include "base/checked.h"

#include "checker/prove/any_rank/any_rank.h"
#include "checker/prove/sized/sized.h"

// In Terms.work. The second is shared by a rule's cases, down to a least amount for each.
enum { ANY_RANK_BUDGET = 12000000, BOUNDED_BUDGET = 2000000, LEAST_BOUNDED_BUDGET = 800000 };

struct Prover {
    Arena arena;
    Z3Api z3;
};

Prover *prover_new(void) {
    Arena arena = {0};
    Prover *prover = NEW(&arena, Prover);
    prover->arena = arena;
    return prover;
}

void prover_free(Prover *prover) {
    Arena arena = prover->arena;
    arena_free(&arena);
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

static Proof prove_with(Path base, Subject *subject, Arena *arena) {
    const char *obstacle;
    base.decider->limit = ANY_RANK_BUDGET;
    if (any_rank_prove(base, base.rule_case, &obstacle))
        return (Proof){PROOF_COMPLETE, "for every dtype, rank, size and value"};
    Proof proof = sized_prove_within_bounds(
        base, subject, max_i64(BOUNDED_BUDGET / base.rule->case_count, LEAST_BOUNDED_BUDGET),
        arena);
    if (proof.kind == PROOF_NONE)
        proof.detail = base.decider->solver.missing
                           ? "no proof, as Z3 is not installed"
                           : arena_format(arena, "no proof: %s", proof.detail);
    return proof;
}

Proof prove_case(Prover *prover, Subject *subject, Arena *arena) {
    const Rule *rule = subject_rule(subject);
    if (is_view_of_operands(rule, subject_case(subject)))
        return (Proof){PROOF_COMPLETE, "the op is a view, whatever its parameters"};
    Terms terms;
    terms_init(&terms, subject_ops(subject));
    Decider decider = decider_new(&terms, &prover->z3);
    Arena drafts = {0};
    DimTable dims = dim_table(&terms.arena);
    Error error;
    Builder builder = {.arena = &drafts, .ops = terms.ops, .dims = &dims, .error = &error};
    Path base = {.terms = &terms,
                 .decider = &decider,
                 .arithmetic = {&terms, rule->real && rule->kind == RULE_REWRITE},
                 .rule = rule,
                 .rule_case = subject_case(subject),
                 .builder = &builder,
                 .assumed = terms.yes,
                 .fixed = {.arena = &drafts}};
    Proof proof = prove_with(base, subject, arena);
    decider_close(&decider);
    arena_free(&drafts);
    terms_free(&terms);
    return proof;
}

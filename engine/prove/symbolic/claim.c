// What a rule claims, on one path.
#include "prove/symbolic/path.h"

static Status leave_unproved(Path *path, const Term *assumed, const Term *goal,
                             const char *obstacle) {
    path->assumed = assumed;
    path->unproved = goal;
    return path_unsupported(path, obstacle);
}

Status claim_same_element(Path *path, const Term *assumed, Element before, Element after) {
    Terms *terms = path->terms;
    if (before.value == after.value &&
        (after.defined == before.defined || after.defined == terms->yes))
        return STATUS_OK;
    assumed = term_and(terms, assumed, before.defined);
    if (!decide(path->decider, assumed, after.defined))
        return leave_unproved(path, assumed, after.defined, "the replacement may be undefined");
    assumed = term_and(terms, assumed, after.defined);
    const Term *goal = term_same(terms, before.value, after.value);
    if (decide(path->decider, assumed, goal))
        return STATUS_OK;
    // ONNX leaves open which of two zeros is the greater.
    const Term *other = float_with_other_ties(terms, before.value);
    goal = term_or(terms, goal, term_same(terms, other, after.value));
    if (other != before.value && decide(path->decider, assumed, goal))
        return STATUS_OK;
    return leave_unproved(path, assumed, goal, "the elements may differ");
}

static Status claim_same_type(Path *path, SymTensor *before, SymTensor *after) {
    TRY(tensor_settle(path, before, DTYPES_ALL));
    TRY(tensor_settle(path, after, DTYPES_ALL));
    if (before->dtype != after->dtype || before->sequence || after->sequence)
        return leave_unproved(path, path->assumed, path->terms->no, "the dtypes may differ");
    const Term *same;
    TRY(sym_compare(path, EXPR_EQUAL, path->domain->shape(path, before),
                    path->domain->shape(path, after), &same));
    if (!decide(path->decider, path->assumed, same))
        return leave_unproved(path, path->assumed, same, "the shapes may differ");
    return STATUS_OK;
}

static Status claim_same_tensors(Path *path, TensorList before, TensorList after);

static Status claim_same_length(Path *path, const Term *a, const Term *b) {
    const Term *same = term_same(path->terms, a, b);
    return decide(path->decider, path->assumed, same)
               ? STATUS_OK
               : leave_unproved(path, path->assumed, same, "the numbers of results may differ");
}

static Status claim_same_items(Path *path, Sym before, Sym after) {
    if (before.kind != SYM_TENSOR || after.kind != SYM_TENSOR)
        return path_unsupported(path, "a result that is not a tensor");
    return claim_same_tensors(path, (TensorList){&before.tensor, 1},
                              (TensorList){&after.tensor, 1});
}

// Each run is compared with a run in the same place, or a lone run with a list of known length.
static Status claim_same_runs(Path *path, Sym before, Sym after) {
    bool is_listed = before.kind == SYM_LIST || after.kind == SYM_LIST;
    const SymRun *lone = is_listed ? list_as_run(before.kind == SYM_LIST ? after : before) : NULL;
    if (is_listed ? !lone : before.count != after.count)
        return path_unsupported(path, "lists of results that are made up differently");
    if (lone)
        TRY(claim_same_length(path, list_length(path, before), list_length(path, after)));
    for (int i = 0; i < (before.kind == SYM_LIST ? before.count : after.count); i++) {
        Sym other = lone ? run_item(path, lone, term_integer(path->terms, i)) : (Sym){0};
        Sym a = lone && before.kind == SYM_RUNS ? other : before.items[i];
        Sym b = lone && after.kind == SYM_RUNS ? other : after.items[i];
        if (a.kind == SYM_RUN && b.kind == SYM_RUN) {
            TRY(claim_same_length(path, a.run->length, b.run->length));
            const Term *at = run_any_position(path, a.run->length);
            a = run_item(path, a.run, at);
            b = run_item(path, b.run, at);
        }
        TRY(claim_same_items(path, a, b));
    }
    return STATUS_OK;
}

static Status claim_same_tensors(Path *path, TensorList before, TensorList after) {
    Sym lists[] = {sym_tensors(path, before), sym_tensors(path, after)};
    if (lists[0].kind == SYM_RUNS || lists[1].kind == SYM_RUNS)
        return claim_same_runs(path, lists[0], lists[1]);
    if (before.count != after.count)
        return STATUS_INVALID;
    for (int i = 0; i < before.count; i++) {
        SymTensor *a = before.items[i], *b = after.items[i];
        if (a->sequence && b->sequence && a->dtype == b->dtype) {
            TRY(claim_same_tensors(path, *a->sequence, *b->sequence));
            continue;
        }
        TRY(claim_same_type(path, a, b));
        TRY(path->domain->compare(path, a, b));
    }
    return STATUS_OK;
}

static Status claim_in_place(Path *path, TensorList outs, TensorList targets) {
    if (sym_tensors(path, outs).kind == SYM_RUNS)
        return path_unsupported(path, "any number of results");
    for (int i = 0; i < targets.count; i++) {
        TRY(tensor_settle(path, targets.items[i], DTYPES_ALL));
        if (!targets.items[i]->name || targets.items[i]->literal)
            return path_unsupported(path, "a target that is not a variable of the pattern");
    }
    bool modifies = path->rule->modifies;
    if (modifies && sym_tensors(path, targets).kind == SYM_RUNS)
        return path_unsupported(path, "any number of targets");
    // Each result is written over the target in its place. Any others get new storage.
    for (int i = 0; i < outs.count && (!modifies || i < targets.count); i++) {
        if (modifies)
            TRY(claim_same_type(path, outs.items[i], targets.items[i]));
        if (outs.items[i]->sequence)
            return path_unsupported(path, "a sequence");
        TRY(path->domain->check_access(path, outs.items[i],
                                       modifies ? (TensorList){targets.items + i, 1} : targets));
    }
    return STATUS_OK;
}

Status claim_prove(Path *path, const RuleCase *rule_case, TensorList outs) {
    if (rule_case->out_slot != NO_SLOT && (rule_case->list_result || !outs.items[0]->run))
        path->slots[rule_case->out_slot] =
            rule_case->list_result ? sym_tensors(path, outs) : sym_tensor(outs.items[0]);
    Sym result;
    TensorList results;
    path->proving = true;
    const Expr *body = rule_body(rule_case);
    TRY(sym_evaluate(path, body, &result));
    if (path->is_scouting)
        return path_unsupported(path, "nothing has been proved");
    Status status = sym_as_tensors(path, result, &results);
    if (status == STATUS_OK)
        status = path->rule->kind == RULE_INPLACE ? claim_in_place(path, outs, results)
                                                  : claim_same_tensors(path, outs, results);
    return path_blame(path, &body->args[body->arg_count - 1].span, status);
}

bool claim_is_settled(Path *path, Status status) {
    if (status == STATUS_OK || path->rejected || (status == STATUS_INVALID && !path->proving))
        return true;
    if (status == STATUS_INVALID) {
        path_blame(path, NULL, status);
        path->unproved = path->terms->no;
    }
    path->rejected = decide_impossible(path->decider, path->assumed);
    return path->rejected;
}

bool claim_has_match(Path *path, Status status) {
    return status == STATUS_OK &&
           !(path->arithmetic.real && decide_impossible(path->decider, path->assumed));
}

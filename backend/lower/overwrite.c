// Writing results over storage that exists: over a node's operands, for an inplace variant, and at
// the end of a step of training over the weights and states that no variant has updated.
//
// A node's results are expressions that have not been computed yet, and one may read the operand
// that another overwrites. So a result is written once no other needs the old contents. If they all
// wait for each other, one is first computed into new storage.
#include "backend/lower/lowering.h"

typedef struct Overwrite {
    Lowering *lowering;
    const NodeCall *op;
    int count;
    View **targets; // By result; NULL once it is written, or if it is not to be.
} Overwrite;

// Whether the expression reads the storage, other than within the part `spared` or through the view
// `own`. Either may be NULL.
static bool reads(Lowering *lowering, const MapExpr *expr, View *storage, const MapExpr *spared,
                  const View *own) {
    if (expr->view)
        return expr->view != own && views_share_variable(lowering, expr->view, storage);
    for (int i = 0; expr != spared && i < expr->operand_count; i++)
        if (reads(lowering, expr->operands[i], storage, spared, own))
            return true;
    return false;
}

Status overwrite_find_target(Lowering *lowering, const NodeCall *op, int result, View **storage) {
    int operand = variant_target(op->node->variant, result);
    const Binding *target = op->inputs[operand], *made = op->outputs[result];
    if (!target->elements || !made->elements || target->dtype != made->dtype ||
        target->elements->count != made->elements->count)
        return fail(lowering->error, STATUS_INVALID,
                    "%s overwrites an operand that is not of the result's type and size",
                    op->node->variant->name);
    *storage = target->elements->view ? target->elements->view : target->destination;
    // Other operands that have been waiting were meant to be computed before this write.
    for (int i = 0; i < op->node->operand_count && *storage; i++) {
        MapExpr *other = op->inputs[i]->elements;
        if (i != operand && other && reads(lowering, other, *storage, NULL, *storage))
            expr_view(lowering, other);
    }
    return STATUS_OK;
}

// Another result that needs what this one overwrites, or -1. One that only reads this result will
// find it in its new place.
static int find_blocker(const Overwrite *overwrite, int result) {
    Binding *const *outputs = overwrite->op->outputs;
    for (int i = 0; i < overwrite->count; i++)
        if (i != result && overwrite->targets[i] &&
            reads(overwrite->lowering, outputs[i]->elements, overwrite->targets[result],
                  outputs[result]->elements, NULL))
            return i;
    return -1;
}

static Status write_result(const Overwrite *overwrite, int result) {
    Binding **output = &overwrite->op->outputs[result];
    MapExpr *expr = (*output)->elements;
    View *target = overwrite->targets[result];
    TRY(expr_write(overwrite->lowering, expr, target));
    expr->view = expr->view ? expr->view : target;
    *output = binding_moved(overwrite->lowering, *output, target);
    overwrite->targets[result] = NULL;
    return STATUS_OK;
}

static void set_aside(const Overwrite *overwrite, int result) {
    Binding **output = &overwrite->op->outputs[result];
    bindings_unshare(overwrite->lowering, 1, output, overwrite->lowering->program->steps.count);
}

Status overwrite_operands(Lowering *lowering, const NodeCall *op, int first_step) {
    int count = variant_write_count(op->node->variant);
    Overwrite overwrite = {lowering, op, count, NEW_ARRAY(lowering->arena, View *, count)};
    for (int i = 0; i < count; i++)
        TRY(overwrite_find_target(lowering, op, i, &overwrite.targets[i]));
    for (int i = 0; i < count; i++) // Its operand has been fused away.
        if (!overwrite.targets[i])
            bindings_unshare(lowering, 1, op->outputs + i,
                             count > 1 ? lowering->program->steps.count : first_step);
    bindings_unshare(lowering, op->node->output_count - count, op->outputs + count, first_step);
    for (;;) {
        int waiting = -1, ready = -1;
        for (int i = 0; i < count && ready < 0; i++)
            if (overwrite.targets[i])
                *(find_blocker(&overwrite, i) < 0 ? &ready : &waiting) = i;
        if (ready >= 0)
            TRY(write_result(&overwrite, ready));
        else if (waiting >= 0)
            set_aside(&overwrite, find_blocker(&overwrite, waiting));
        else
            return STATUS_OK;
    }
}

// ---- Carried values

static VariableVec variables_of(Lowering *lowering, const Binding *binding) {
    VariableVec variables = {0};
    lowering->program->chip = binding->chip;
    place_anywhere(lowering, binding->elements->view);
    program_collect_variables(lowering->program, binding->elements->view, &variables);
    return variables;
}

static bool is_astray(const Binding *output, const Binding *target) {
    return target && view_resolve(output->elements->view) != view_resolve(target->elements->view);
}

void overwrite_carried(Lowering *lowering, const Node *results, Binding *const *targets,
                       Binding **outputs) {
    Table overwritten = {.arena = lowering->arena};
    for (int i = 0; i < results->input_count; i++) {
        VariableVec variables = is_astray(outputs[i], targets[i])
                                    ? variables_of(lowering, targets[i])
                                    : (VariableVec){0};
        for (int j = 0; j < variables.count; j++)
            pointer_set_add(&overwritten, variables.items[j]);
    }
    lowering->node = results;
    for (int i = 0; i < results->input_count && overwritten.count; i++) {
        if (!outputs[i]->elements || (targets[i] && !is_astray(outputs[i], targets[i])))
            continue;
        VariableVec variables = variables_of(lowering, outputs[i]);
        bool endangered = false;
        for (int j = 0; j < variables.count; j++)
            endangered |= pointer_set_has(&overwritten, variables.items[j]);
        outputs[i] = endangered ? binding_copy(lowering, outputs[i]) : outputs[i];
    }
    for (int i = 0; i < results->input_count; i++) {
        if (!is_astray(outputs[i], targets[i]))
            continue;
        const Node *producer = results->inputs[i]->producer;
        lowering->node = producer ? producer : results;
        lowering->program->chip = targets[i]->chip;
        View *target = targets[i]->elements->view;
        copy_into(lowering, binding_fetch(lowering, outputs[i])->elements->view, target);
        outputs[i] = binding_moved(lowering, outputs[i], target);
    }
    lowering->node = NULL;
}

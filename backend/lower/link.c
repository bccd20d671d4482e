// Several chips. Each node is lowered on its own chip, and an operand that is on another is first
// copied over the links.
#include "backend/lower/lowering.h"

#include <inttypes.h>

#include "ir/hints.h"

Status lowering_enter_chip(Lowering *lowering, const Node *node) {
    int64_t chip = lowering->program->chips > 1 ? max_i64(0, node_chip(node)) : 0;
    if (chip >= lowering->program->chips)
        return fail(lowering->error, STATUS_INVALID,
                    "it is placed on chip %" PRId64 ", but there are %d", chip,
                    lowering->program->chips);
    lowering->program->chip = (int)chip;
    return STATUS_OK;
}

int lowering_home_chip(const Lowering *lowering, const Value *value) {
    int64_t chip = 0;
    for (const Use *use = value->uses; use && lowering->program->chips > 1; use = use->next) {
        const Node *reader = use->node;
        if (node_copies_between_chips(reader)) {
            chip = reader->params[COPY_SOURCE].integer;
            break;
        }
        while (reader->graph->owner)
            reader = reader->graph->owner;
        if (!node_is_results(reader) && !(reader->op->flags & OP_READS_SHAPE))
            chip = node_chip(reader);
    }
    return chip >= 0 && chip < lowering->program->chips ? (int)chip : 0;
}

// A whole variable arrives with the layout that it had.
static View *copy_from(Lowering *lowering, View *view, int source) {
    if (view->count == 0)
        return view;
    place_anywhere(lowering, view);
    const Variable *whole = view->depth < MAX_VIEW_DEPTH / 4 ? view_whole_variable(view) : NULL;
    const Mapping *mapping =
        whole ? whole->mapping : lowering_linear(lowering, view->dtype, view->count);
    Variable *copy = lowering_variable(lowering, view->dtype, mapping, node_label(lowering->node));
    Step *step = program_add_step(lowering->program, STEP_COPY, "between chips", lowering->node);
    step->source_chip = source;
    PUSH(lowering->arena, step->transfers,
         (Transfer){whole ? view_base(view) : view, mapping, copy, .scatters = false});
    View *arrived = view_of_variable(lowering->arena, copy);
    return whole ? view_rebased(lowering->arena, view, arrived) : arrived;
}

Binding *binding_fetch(Lowering *lowering, Binding *binding) {
    Program *program = lowering->program;
    if (program->chips == 1)
        return binding;
    if (!binding->elements) {
        Binding **items = NEW_ARRAY(lowering->arena, Binding *, binding->item_count);
        for (int i = 0; i < binding->item_count; i++)
            items[i] = binding_fetch(lowering, binding->items[i]);
        return bind_sequence(lowering, binding->dtype, binding->item_count, items);
    }
    int chip = program->chip;
    if (binding->chip == chip)
        return binding;
    program->chip = binding->chip;
    View *view = expr_view(lowering, binding->elements);
    program->chip = chip;
    return binding_moved(lowering, binding, copy_from(lowering, view, binding->chip));
}

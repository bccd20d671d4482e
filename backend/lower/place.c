// Storage, and getting elements to the tiles that want them.
//
// What the host writes has no tiles until a consumer asks for it. Then the consumer's layout is
// carried back through the views in between, each inverted in turn, so the elements start where and
// how they are wanted. A copy of something unplaced waits too, and passes the layout on.
#include "backend/lower/lowering.h"

// How many copies or slices a layout is carried back through.
enum { MAX_UNWINDING = 8 };

struct Unplaced {
    View *view;
    VariableKind kind;
    const char *name;
    int chip, generation;
    const Tensor *tensor; // What the host writes; NULL for a slice of that, and for a copy.
    View *original;       // For a copy: of what, and in which step.
    Step *step;
    int step_index;
};

Variable *lowering_variable(Lowering *lowering, DType dtype, const Mapping *partition,
                            const char *name) {
    return program_add_variable(lowering->program, dtype, partition, name, lowering->node);
}

const Mapping *lowering_linear(Lowering *lowering, DType dtype, int64_t count) {
    return mapping_linear(&lowering->program->mappings, lowering->target, dtype, count);
}

// Small results share tiles, so that they meet without an exchange. But they move on now and then,
// or the many that a recurrence keeps for its gradient would fill the first tiles and no others.
const Mapping *lowering_spread(Lowering *lowering, DType dtype, int64_t count) {
    enum { SHARES_OF_A_TILE = 32 };
    const Target *target = lowering->target;
    const Mapping *linear = lowering_linear(lowering, dtype, count);
    if (2 * linear->count > target->tiles)
        return linear;
    if (lowering->result_bytes * SHARES_OF_A_TILE > target->tile_bytes) {
        lowering->result_tile += linear->count;
        lowering->result_bytes = 0;
    }
    if (lowering->result_tile + linear->count > target->tiles)
        lowering->result_tile = 0;
    lowering->result_bytes += linear->widest * dtype_size(dtype);
    return mapping_intern(&lowering->program->mappings, lowering->result_tile, linear->count,
                          linear->parts);
}

// ---- Unwinding

static View *add_unplaced(Lowering *lowering, DType dtype, int64_t count, Unplaced record) {
    View *view = view_empty(lowering->arena, dtype);
    if (count == 0)
        return view;
    record.view = view;
    record.chip = lowering->program->chip;
    view->kind = VIEW_UNPLACED;
    view->count = count;
    view->unplaced = COPY_ARRAY(lowering->arena, Unplaced, &record, 1);
    PUSH(lowering->arena, lowering->unplaced, view->unplaced);
    return view;
}

View *view_from_host(Lowering *lowering, const Tensor *tensor, VariableKind kind,
                     const char *name) {
    return add_unplaced(lowering, tensor->dtype, tensor->count,
                        (Unplaced){.kind = kind, .name = name, .tensor = tensor});
}

View *view_of_number(Lowering *lowering, DType dtype, double value) {
    return view_from_host(lowering, tensor_scalar_float(lowering->arena, dtype, value),
                          VARIABLE_CONSTANT, "constant");
}

static bool only_permutes_and_joins(View *view) {
    view = view_base(view);
    for (int i = 0; i < view->piece_count; i++)
        if (!only_permutes_and_joins(view->pieces[i]))
            return false;
    return view->kind == VIEW_UNPLACED || view->kind == VIEW_JOINED;
}

// One of the things that the view is made from, if they can all go into one new variable.
static const Unplaced *unplaced_origin(Lowering *lowering, View *view) {
    view = view_base(view);
    if (view->kind != VIEW_JOINED)
        return view->kind == VIEW_UNPLACED ? view->unplaced : NULL;
    ViewVec leaves = {0};
    view_leaves(lowering->arena, view, &leaves);
    int64_t count = 0;
    for (int i = 0; i < leaves.count; i++) {
        const Unplaced *leaf = leaves.items[i]->unplaced;
        if (!leaf || leaf->original || leaf->kind != leaves.items[0]->unplaced->kind)
            return NULL;
        count += leaves.items[i]->count;
    }
    return count == view->count && only_permutes_and_joins(view) ? leaves.items[0]->unplaced : NULL;
}

bool view_is_unplaced(Lowering *lowering, View *view) {
    return unplaced_origin(lowering, view) != NULL;
}

static void add_transfer(Lowering *lowering, Step *step, Transfer transfer) {
    place_anywhere(lowering, transfer.view);
    PUSH(lowering->arena, step->transfers, transfer);
}

// Fills a variable from a view that is as long. One that is unplaced goes on the same tiles.
static void add_fill(Lowering *lowering, Step *step, View *source, Variable *variable) {
    if (view_is_unplaced(lowering, source))
        source = view_of_variable(lowering->arena, place_as(lowering, source, variable->mapping));
    add_transfer(lowering, step,
                 (Transfer){source, variable->mapping, variable, .scatters = false});
}

// Makes the elements of `view` be those of `storage`.
static void unwind(Lowering *lowering, View *view, View *storage) {
    Arena *arena = lowering->arena;
    View *base = view_base(view), *wanted = view_arranged(arena, view, storage);
    for (int i = 0; i < base->piece_count; i++) {
        int64_t rows = base->count / base->columns[base->piece_count];
        int64_t width = base->columns[i + 1] - base->columns[i];
        unwind(lowering, base->pieces[i],
               view_columns(arena, wanted, rows, base->columns[i], width));
    }
    if (base->kind != VIEW_UNPLACED)
        return;
    base->kind = VIEW_PLACED;
    base->source = wanted;
    const Unplaced *record = base->unplaced;
    if (record->original)
        add_fill(lowering, record->step, view_arranged(arena, wanted, record->original),
                 view_whole_variable(wanted));
}

Variable *place_as(Lowering *lowering, View *view, const Mapping *partition) {
    const Unplaced *origin = unplaced_origin(lowering, view);
    Variable *variable =
        program_add_variable(lowering->program, view->dtype, partition, origin->name,
                             origin->step ? origin->step->node : NULL);
    variable->kind = origin->kind;
    variable->chip = origin->chip;
    if (variable_stays(origin->kind)) {
        lowering->constant_bytes += variable_bytes(variable, view->count);
        lowering->first_tile_constant_bytes +=
            partition->first_tile == 0 ? variable_bytes(variable, partition->parts[0].count) : 0;
    }
    variable->first_step = origin->step ? origin->step_index : -1;
    unwind(lowering, view, view_of_variable(lowering->arena, variable));
    return variable;
}

View *place_columns(Lowering *lowering, View *source, int64_t rows, int64_t first, int64_t count) {
    source = view_resolve(source);
    int64_t width = source->count / rows;
    if (source->kind == VIEW_JOINED && source->columns[source->piece_count] == width) {
        int piece = view_find_piece(source, first);
        if (first + count <= source->columns[piece + 1])
            return place_columns(lowering, source->pieces[piece], rows,
                                 first - source->columns[piece], count);
    }
    const Unplaced *whole = source->kind == VIEW_UNPLACED ? source->unplaced : NULL;
    if (!whole || whole->original || whole->generation == MAX_UNWINDING || count == width)
        return view_columns(lowering->arena, source, rows, first, count);
    if (whole->kind == VARIABLE_STREAMED && whole->tensor && rows == 1) {
        Tensor *slice = NEW(lowering->arena, Tensor);
        char *data = whole->tensor->data;
        *slice = (Tensor){.dtype = source->dtype, .count = count};
        slice->data = data ? data + first * dtype_size(source->dtype) : NULL;
        return view_from_host(lowering, slice, whole->kind, whole->name);
    }
    Unplaced record = {
        .kind = whole->kind, .name = whole->name, .generation = whole->generation + 1};
    int64_t widths[] = {first, count, width - first - count};
    View *pieces[COUNT_OF(widths)];
    for (int i = 0; i < COUNT_OF(widths); i++)
        pieces[i] = add_unplaced(lowering, source->dtype, rows * widths[i], record);
    source->kind = VIEW_PLACED;
    source->source = view_joined(lowering->arena, rows, COUNT_OF(pieces), pieces);
    return pieces[1];
}

// Linear, but constants take turns over the tiles, so that small ones do not pile up on the first.
static Variable *place_evenly(Lowering *lowering, View *view) {
    const Mapping *mapping = lowering_linear(lowering, view->dtype, view->count);
    if (variable_stays(unplaced_origin(lowering, view)->kind)) {
        if (lowering->next_tile < mapping->count)
            lowering->next_tile = lowering->target->tiles;
        lowering->next_tile -= mapping->count;
        mapping = mapping_intern(&lowering->program->mappings, lowering->next_tile, mapping->count,
                                 mapping->parts);
    }
    return place_as(lowering, view, mapping);
}

// In the consumer's order, and on its tiles too unless several of them want the same elements. Work
// starts at tile 0, so a constant also goes elsewhere once that tile has far more than its share.
static View *place_for(Lowering *lowering, View *view, const Mapping *regions) {
    const Target *target = lowering->target;
    int64_t surplus =
        lowering->first_tile_constant_bytes - lowering->constant_bytes / target->tiles;
    bool crowds =
        variable_stays(unplaced_origin(lowering, view)->kind) && surplus > target->tile_bytes / 8;
    return view_of_variable(lowering->arena, regions->covered == view->count && !crowds
                                                 ? place_as(lowering, view, regions)
                                                 : place_evenly(lowering, view));
}

void place_anywhere(Lowering *lowering, View *view) {
    ViewVec leaves = {0};
    view_leaves(lowering->arena, view, &leaves);
    for (int i = 0; i < leaves.count; i++)
        if (leaves.items[i]->kind == VIEW_UNPLACED)
            place_evenly(lowering, leaves.items[i]);
}

void place_finish(Lowering *lowering) {
    for (int i = lowering->unplaced.count - 1; i >= 0; i--)
        if (lowering->unplaced.items[i]->original)
            place_anywhere(lowering, lowering->unplaced.items[i]->view);
    for (int i = 0; i < lowering->unplaced.count; i++) {
        const Unplaced *record = lowering->unplaced.items[i];
        // What no step reads stays on the host.
        if (!record->tensor || record->view->kind == VIEW_UNPLACED)
            continue;
        place_anywhere(lowering, record->view);
        PUSH(lowering->arena, lowering->program->inputs,
             (Stream){record->view, .data = record->tensor->data});
    }
}

// ---- Copies

static Step *add_copy_step(Lowering *lowering, const char *name) {
    lowering->copies++;
    return program_add_step(lowering->program, STEP_COPY, name, lowering->node);
}

static const char *copy_name(const Lowering *lowering) {
    return lowering->node ? node_label(lowering->node) : "copy";
}

Variable *copy_as(Lowering *lowering, View *view, const Mapping *partition) {
    Variable *variable = lowering_variable(lowering, view->dtype, partition, copy_name(lowering));
    add_fill(lowering, add_copy_step(lowering, "copy"), view, variable);
    return variable;
}

View *copy_of(Lowering *lowering, View *view) {
    Arena *arena = lowering->arena;
    if (view->count == 0)
        return view;
    const Unplaced *origin = unplaced_origin(lowering, view);
    if (origin && origin->generation < MAX_UNWINDING) {
        Unplaced copy = {.name = copy_name(lowering),
                         .generation = origin->generation + 1,
                         .original = view,
                         .step_index = lowering->program->steps.count};
        copy.step = add_copy_step(lowering, "copy");
        return add_unplaced(lowering, view->dtype, view->count, copy);
    }
    place_anywhere(lowering, view);
    Variable *whole = view_whole_variable(view);
    if (whole && view->depth < MAX_VIEW_DEPTH / 4) {
        Variable *clone = copy_as(lowering, view_base(view), whole->mapping);
        return view_rebased(arena, view, view_of_variable(arena, clone));
    }
    const Mapping *linear = lowering_linear(lowering, view->dtype, view->count);
    return view_of_variable(arena, copy_as(lowering, view, linear));
}

bool views_share_variable(Lowering *lowering, View *a, View *b) {
    ViewVec leaves = {0};
    view_leaves(lowering->arena, a, &leaves);
    int split = leaves.count;
    view_leaves(lowering->arena, b, &leaves);
    Table in_a = {.arena = lowering->arena};
    for (int i = 0; i < leaves.count; i++) {
        const View *leaf = leaves.items[i];
        const void *storage = leaf->variable ? (const void *)leaf->variable : leaf;
        if (i < split)
            pointer_set_add(&in_a, storage);
        else if (pointer_set_has(&in_a, storage))
            return true;
    }
    return false;
}

void copy_into(Lowering *lowering, View *source, View *destination) {
    if (destination->count == 0 || view_resolve(source) == view_resolve(destination))
        return;
    place_anywhere(lowering, destination);
    Variable *whole = view_whole_variable(destination);
    if (views_share_variable(lowering, source, destination) ||
        !(whole || view_whole_variable(source)))
        source = copy_of(lowering, source);
    Step *step = add_copy_step(lowering, "write back");
    if (whole) {
        add_fill(lowering, step, view_arranged(lowering->arena, destination, source), whole);
        return;
    }
    place_anywhere(lowering, source);
    Variable *buffer = view_whole_variable(source);
    View *arranged = view_arranged(lowering->arena, source, destination);
    add_transfer(lowering, step, (Transfer){arranged, buffer->mapping, buffer, .scatters = true});
}

// ---- Supersteps

static bool holds_regions(const Mapping *storage, const Mapping *regions) {
    for (int i = 0; storage != regions && i < regions->count; i++) {
        const Part *wanted = &regions->parts[i];
        int part = regions->first_tile + i - storage->first_tile;
        if (part < 0 || part >= storage->count || wanted->begin < storage->parts[part].begin ||
            wanted->begin + wanted->count > storage->parts[part].begin + storage->parts[part].count)
            return false;
    }
    return true;
}

// Adds to the exchange, which it starts if there is none yet, unless the need is met already.
static VertexField deliver(Lowering *lowering, Need need, Step **exchange) {
    View *view = view_resolve(need.view);
    if (view_is_unplaced(lowering, view))
        view = place_for(lowering, view, need.regions);
    if (view->kind == VIEW_VARIABLE && holds_regions(view->variable->mapping, need.regions))
        return (VertexField){view->variable, need.regions};
    const Mapping *packed = mapping_packed(&lowering->program->mappings, need.regions);
    Variable *buffer = lowering_variable(lowering, view->dtype, packed, "received operand");
    if (!*exchange)
        *exchange = program_add_step(lowering->program, STEP_COPY, "operands", lowering->node);
    add_transfer(lowering, *exchange, (Transfer){view, need.regions, buffer, .scatters = false});
    return field_of(buffer);
}

void superstep_add(Lowering *lowering, const Superstep *superstep) {
    int output_count = 1;
    while (output_count < MAX_OUTPUT_FIELDS && superstep->outputs[output_count])
        output_count++;
    VertexField *fields =
        NEW_ARRAY(lowering->arena, VertexField, output_count + superstep->need_count);
    for (int i = 0; i < output_count; i++)
        fields[i] = superstep->written ? (VertexField){superstep->outputs[i], superstep->written}
                                       : field_of(superstep->outputs[i]);
    Step *exchange = NULL;
    for (int i = 0; i < superstep->need_count; i++)
        fields[output_count + i] = deliver(lowering, superstep->needs[i], &exchange);
    Step *step = program_add_step(lowering->program, STEP_COMPUTE, superstep->name, lowering->node);
    step->set = (ComputeSet){superstep->codelet, superstep->state, fields,
                             output_count + superstep->need_count, output_count};
}

Need grid_need(Lowering *lowering, View *view, const Grid *grid, int axis_count, const int *axes) {
    int64_t dims[GRID_AXES], block[GRID_AXES];
    for (int i = 0; i < axis_count; i++) {
        dims[i] = grid->extent[axes[i]];
        block[i] = grid->block[axes[i]];
    }
    return (Need){view_blocked(lowering->arena, view, axis_count, dims, block),
                  grid_regions(&lowering->program->mappings, grid, axis_count, axes)};
}

Variable *grid_variable(Lowering *lowering, DType dtype, const Grid *grid, const char *name,
                        View **view) {
    const Mapping *partition =
        grid_regions(&lowering->program->mappings, grid, GRID_AXES, (int[]){0, 1, 2, 3});
    Variable *variable = lowering_variable(lowering, dtype, partition, name);
    *view = view_unblocked(lowering->arena, view_of_variable(lowering->arena, variable), GRID_AXES,
                           grid->extent, grid->block);
    return variable;
}

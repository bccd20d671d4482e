// Constant folding, and the part of shape propagation that turns known sizes into constants.
//
// A node whose inputs are all constant is run on the reference evaluator, and its results become
// constants. An If with a constant condition is replaced by the nodes of its branch.
//
// Folding an Expand or a Tile could make a file huge, so folds draw on two budgets. The size budget
// is how much the file may still grow, and whatever the run removes is paid back into it. The work
// budget limits the total bytes that all folds compute.
#include "base/checked.h"
#include "eval/eval.h"
#include "ir/order.h"
#include "onnx/proto/origin.h"
#include "onnx/proto/tensor_proto.h"
#include "ops/sizes/materialize.h"
#include "passes/driver.h"

enum {
    ALWAYS_FOLDED_BYTES = 256, // No larger than the node that it replaces.
    FREE_GROWTH_BYTES = 4096,  // A file may grow by this, and by a share of its constants.
    GROWTH_DIVISOR = 150,
    UNWRITTEN_GROWTH_BYTES = 1 << 20, // What one fold may add to a model that is only to be run.
    LARGE_BYTES = 16 << 10,
    FREE_WORK_BYTES = 256 << 20, // All folds may compute this, and a multiple of the constants.
    WORK_FACTOR = 16,
};
#define LARGEST_FOLD_BYTES (INT64_C(1) << 30)
#define MOST_FOLD_STEPS (INT64_C(1) << 30)

static int64_t used_constant_bytes(const Graph *graph) {
    int64_t bytes = 0;
    for (int i = 0; i < graph->constants.count; i++) {
        const Value *value = graph->constants.items[i];
        bytes += value->constant && value->uses ? (int64_t)tensor_bytes(value->constant) : 0;
    }
    return bytes;
}

void fold_start(Driver *driver) {
    int64_t bytes = used_constant_bytes(driver->model->graph);
    driver->size_budget = FREE_GROWTH_BYTES + bytes / GROWTH_DIVISOR;
    driver->work_budget = FREE_WORK_BYTES + WORK_FACTOR * bytes;
}

// `contents` must live as long as the model.
static void become_constants(Driver *driver, const char *reason, Node *node,
                             const Tensor *const *contents) {
    driver_record(driver, reason, NULL);
    driver_record_node(driver, node, false);
    for (int i = 0; i < node->output_count; i++) {
        Value *output = node->outputs[i];
        if (!output->uses)
            continue;
        Value *constant = merge_constant(
            driver, graph_add_constant(driver->model->graph, output->name, contents[i]));
        driver_record_value(driver, output, constant);
        driver_replace(driver, output, constant);
    }
    driver_remove(driver, node);
}

// ---- Shapes

static void fix_reshape_target(Driver *driver, Node *node) {
    Attr params[] = {{0}, attr_int(0)};
    Call call = node_call(node);
    call.params = params;
    Node *fixed;
    if (!sizes_fixed_target(&driver->builder, node, &params[RESHAPE_SHAPE]) ||
        build_node(&driver->builder, call, &fixed) != STATUS_OK)
        return;
    Value *target = node->params[RESHAPE_SHAPE].input;
    driver_record(driver, SHAPE_PROPAGATION, NULL);
    driver_record_node(driver, node, false);
    node_take_params(node, fixed);
    node->flags |= NODE_REWRITTEN;
    driver_record_node(driver, node, true);
    driver_released(driver, target);
    driver_note_change(driver, node, 0);
}

static bool read_sizes_earlier(Driver *driver, Node *node) {
    Value *output = node->outputs[0], *sizes = sizes_read_earlier(&driver->builder, node);
    if (!sizes ||
        !protector_allows_drafts(driver->protector, &driver->builder, node, (ValueList){&sizes, 1}))
        return false;
    driver_record(driver, SHAPE_PROPAGATION, NULL);
    driver_record_node(driver, node, false);
    NodeVec added = {0};
    graph_adopt(node->graph, &driver->scratch, (ValueList){&sizes, 1}, node, &added);
    driver_name_new_nodes(driver, node, added);
    sizes->name = output->name;
    for (int n = added.count - 1; n >= 0; n--) {
        Node *made = added.items[n];
        if (made->op->id == OP_GATHER)
            merge_constant(driver, made->inputs[1]);
        driver_record_node(driver, made, true);
        driver_enqueue_new(driver, made);
    }
    driver_replace(driver, output, sizes);
    driver_remove(driver, node);
    return true;
}

bool fold_shapes(Driver *driver, Node *node) {
    if (node->op->id == OP_RESHAPE && node->params[RESHAPE_SHAPE].kind == ATTR_INPUT)
        fix_reshape_target(driver, node);
    if (node->output_count != 1 || !node->outputs[0]->elements || node_is_foldable(node))
        return false;
    const Value *output = node->outputs[0];
    Dim elements[MAX_TRACKED_ELEMENTS];
    int64_t dims[MAX_RANK];
    int count = value_elements(output, elements);
    Tensor *contents;
    if (count < 0)
        return false;
    if (!type_static_shape((Type){.rank = count, .dims = elements}, NULL))
        return read_sizes_earlier(driver, node);
    if (!type_static_shape(output->type, dims) ||
        tensor_new(&driver->model->arena, output->type.dtype, output->type.rank, dims, &contents,
                   driver->builder.error) != STATUS_OK)
        return false;
    for (int i = 0; i < count; i++)
        tensor_set_int(contents, i, elements[i].value);
    become_constants(driver, SHAPE_PROPAGATION, node, (const Tensor *[]){contents});
    return true;
}

// ---- Constants

// -1 if it is not known.
static int64_t result_bytes(const Node *node) {
    int64_t total = 0;
    for (int i = 0; i < node->output_count; i++) {
        Type type = node->outputs[i]->type;
        int64_t count = type_static_count(type), bytes;
        if (count < 0 || !checked_mul(count, dtype_size(type.dtype), &bytes) ||
            !checked_add(total, bytes, &total))
            return -1;
    }
    return total;
}

static bool is_quick(Driver *driver, const Node *node) {
    ValueList results;
    NodeVec primitives = {0};
    if (!node->op->expand)
        return primitive_steps(node) <= (double)MOST_FOLD_STEPS;
    if (expand_fully(&driver->builder, node, &results) != STATUS_OK)
        return false;
    draft_collect_nodes(results, &driver->scratch, &primitives);
    double steps = 0;
    for (int i = 0; i < primitives.count; i++)
        steps += primitive_steps(primitives.items[i]);
    return steps <= (double)MOST_FOLD_STEPS;
}

static bool is_affordable(const Driver *driver, const Node *node, int64_t bytes) {
    if (bytes <= ALWAYS_FOLDED_BYTES)
        return true;
    int64_t growth = bytes;
    for (int i = 0; i < node->input_count; i++) {
        const Value *input = node->inputs[i];
        if (input->use_count == 1)
            growth -= (int64_t)tensor_bytes(input->constant);
    }
    int64_t allowed =
        max_i64(driver->size_budget, driver->options->fold_freely ? UNWRITTEN_GROWTH_BYTES : 0);
    return growth <= allowed && bytes <= min_i64(LARGEST_FOLD_BYTES, driver->work_budget);
}

// Takes a result out of the scratch arena. A large one is not copied if it is a view of an input,
// and else leaves memory if it can.
static const Tensor *keep_result(Driver *driver, const Node *node, const Tensor *result) {
    Arena *arena = &driver->model->arena;
    if (tensor_bytes(result) <= LARGE_BYTES || !driver->options->for_file)
        return tensor_keep(arena, result);
    const void *data = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const Tensor *input = node->inputs[i]->constant;
        if (result == input)
            return result;
        if ((uintptr_t)result->data - (uintptr_t)input->data < tensor_bytes(input))
            data = result->data;
    }
    if (!data && !(data = pages_spill(model_pages(driver->model), tensor_data(result))))
        return tensor_keep(arena, result);
    Tensor *kept = COPY_ARRAY(arena, Tensor, result, 1);
    kept->dims = COPY_ARRAY(arena, int64_t, result->dims, result->rank);
    kept->data = (void *)data;
    return kept;
}

static bool evaluate(Driver *driver, Node *node, const Tensor **results) {
    int64_t bytes = result_bytes(node), read = 0;
    const Tensor **inputs = NEW_ARRAY(&driver->scratch, const Tensor *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = node->inputs[i]->constant;
        read += (int64_t)tensor_bytes(inputs[i]);
    }
    if (bytes < 0 ? read > LARGE_BYTES : !is_affordable(driver, node, bytes))
        return false;
    if (max_i64(bytes, read) > LARGE_BYTES && !is_quick(driver, node))
        return false;
    // A large result that stays in memory is computed there. Any other is kept without the litter.
    Builder builder = driver->builder;
    Pages *pages = model_pages(driver->model);
    bool in_place = bytes > LARGE_BYTES &&
                    (!driver->options->for_file || pages_hold(pages, (size_t)(bytes + read)));
    builder.arena = in_place ? &driver->model->arena : &driver->scratch;
    Status status = eval_node(&builder, node, inputs, results);
    for (int i = 0; i < node->input_count; i++)
        pages_note_read(pages, tensor_data(inputs[i]));
    if (status == STATUS_UNDECIDED)
        node->flags |= NODE_LEFT_ALONE;
    if (status != STATUS_OK)
        return false;
    bytes = 0;
    for (int i = 0; i < node->output_count; i++) {
        if (results[i]->sequence)
            return false;
        bytes += (int64_t)tensor_bytes(results[i]);
    }
    if (!is_affordable(driver, node, bytes))
        return false;
    driver->work_budget -= bytes;
    if (!protector_allows_fold(driver->protector, &driver->builder, node, results))
        return false;
    for (int i = 0; i < node->output_count && !in_place; i++)
        results[i] = keep_result(driver, node, results[i]);
    return true;
}

static bool take_branch(Driver *driver, Node *node) {
    const Tensor *condition = node->inputs[0]->constant;
    if (!condition || condition->count != 1)
        return false;
    Graph *branch = node->subgraphs[tensor_int(condition, 0) ? 0 : 1];
    if (branch->inputs.count || branch->results->input_count != node->output_count ||
        !protector_allows_removal(driver->protector, &driver->builder, node))
        return false;
    driver_record(driver, CONSTANT_FOLDING, NULL);
    driver_record_node(driver, node, false);
    graph_move_constants(branch, node->graph);
    while (branch->first) {
        driver_note_change(driver, branch->first, 0);
        driver_enqueue(driver, branch->first);
        node_move(branch->first, node->graph, node);
    }
    for (int i = 0; i < node->output_count; i++) {
        driver_record_value(driver, node->outputs[i], branch->results->inputs[i]);
        driver_replace(driver, node->outputs[i], branch->results->inputs[i]);
    }
    driver_remove(driver, node);
    return true;
}

static bool fold(Driver *driver, Node *node) {
    const Tensor **results = NEW_ARRAY(&driver->scratch, const Tensor *, node->output_count);
    if (!evaluate(driver, node, results))
        return false;
    become_constants(driver, CONSTANT_FOLDING, node, results);
    return true;
}

bool fold_constants(Driver *driver, Node *node) {
    if (node->op->id == OP_IF)
        return take_branch(driver, node);
    // Folding would keep the numbers of quantised weights and lose the quantisation.
    return node_is_foldable(node) && !(node->op->flags & OP_DEQUANTIZES) && fold(driver, node);
}

bool fold_regardless(Driver *driver, Node *node) {
    driver->size_budget = driver->work_budget = LARGEST_FOLD_BYTES;
    return node_is_foldable(node) && fold(driver, node);
}

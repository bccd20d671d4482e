// Suggesting pairs of values from a run of both models. A tensor is summed up by a few random
// projections, and two tensors of one shape whose projections agree are twins. That also finds the
// pairs that lie beyond a piece which stays open.
#include <math.h>

#include "base/random.h"
#include "equivalence/equivalence.h"
#include "eval/eval.h"
#include "ir/order.h"

enum { PROJECTIONS = 3 };

typedef struct Fingerprint {
    const Value *value;
    double projections[PROJECTIONS], length;
    bool taken;
} Fingerprint;

typedef VEC(Fingerprint) FingerprintVec;

typedef struct TwinSearch {
    Table by_type; // The first model's fingerprints.
    const Value **twins;
} TwinSearch;

// A mask's huge numbers would drown all the others, so every element is first made moderate.
static Fingerprint fingerprint_of(const Value *value, const Tensor *tensor) {
    Fingerprint print = {.value = value};
    Random random = {0};
    for (int64_t i = 0; i < tensor->count; i++) {
        double element = tensor_float(tensor, i);
        element = isnan(element) ? 1 : fmax(fmin(element, 1e4), -1e4);
        uint64_t bits = random_bits(&random);
        for (int k = 0; k < PROJECTIONS; k++, bits >>= 16)
            print.projections[k] += element * ((double)(bits & 0xFFFF) / 0x8000 - 1);
        print.length += element * element;
    }
    print.length = sqrt(print.length);
    return print;
}

static FingerprintVec *list_for(TwinSearch *search, const Value *value, const Tensor *tensor) {
    Arena *arena = search->by_type.arena;
    if (!value->producer || tensor->sequence || !tensor->data || tensor->count == 0)
        return NULL;
    void **slot = map_slot(&search->by_type, type_string(arena, type_of_tensor(arena, tensor)));
    return *slot = *slot ? *slot : NEW(arena, FingerprintVec);
}

static void remember(void *context, const Value *value, const Tensor *tensor) {
    TwinSearch *search = context;
    FingerprintVec *list = list_for(search, value, tensor);
    if (list)
        PUSH(search->by_type.arena, *list, fingerprint_of(value, tensor));
}

static bool is_near(const Fingerprint *a, const Fingerprint *b, DType dtype) {
    double tolerance = dtype_size(dtype) > 2 ? 1e-4 : 1e-2;
    for (int k = 0; k < PROJECTIONS; k++)
        if (fabs(a->projections[k] - b->projections[k]) > tolerance * a->length)
            return false;
    return true;
}

// Of several that agree, one of the same name is best, and then the first that has no twin yet.
static void look_up(void *context, const Value *value, const Tensor *tensor) {
    TwinSearch *search = context;
    FingerprintVec *list = list_for(search, value, tensor);
    Fingerprint print = list ? fingerprint_of(value, tensor) : (Fingerprint){0}, *best = NULL;
    for (int i = 0; list && i < list->count; i++) {
        Fingerprint *other = &list->items[i];
        const char *name = other->value->name;
        if (!other->taken && is_near(other, &print, tensor->dtype) &&
            (!best || (name && value->name && string_equal(name, value->name))))
            best = other;
    }
    if (best) {
        best->taken = true;
        search->twins[value->id] = best->value;
    }
}

static bool run(Model *model, const Tensor *const *inputs, EvalObserver observer) {
    Arena scratch = {0};
    Error error;
    Builder builder = builder_for(model, &scratch, &error);
    const Tensor **outputs =
        NEW_ARRAY(&scratch, const Tensor *, model->graph->results->input_count);
    Status status =
        eval_graph(&builder, model->graph, inputs, outputs, &(EvalOptions){.observer = &observer});
    arena_free(&scratch);
    return status == STATUS_OK;
}

// A run shows only the main graph, so within subgraphs names have to do.
static void pair_by_name(Arena *scratch, Model *const models[2], bool main_too,
                         const Value **twins) {
    Table by_name = {.arena = scratch};
    for (int which = 0; which < 2; which++) {
        NodeVec nodes = {0};
        graph_collect_nodes(models[which]->graph, scratch, &nodes);
        for (int n = 0; n < nodes.count; n++)
            for (int i = 0; i < nodes.items[n]->output_count; i++) {
                Value *value = nodes.items[n]->outputs[i];
                if (value->name && which == 0)
                    *map_slot(&by_name, value->name) = value;
                else if (value->name && (main_too || value->graph->parent))
                    twins[value->id] = map_get(&by_name, value->name);
            }
    }
}

const Value **equivalence_find_twins(Arena *arena, Model *const models[2],
                                     const Tensor *const *const *inputs) {
    Arena scratch = {0};
    TwinSearch search = {{.arena = &scratch},
                         NEW_ARRAY(arena, const Value *, models[1]->value_limit)};
    bool ran =
        inputs &&
        run(models[0], inputs[0], (EvalObserver){.computed = remember, .context = &search}) &&
        run(models[1], inputs[1], (EvalObserver){.computed = look_up, .context = &search});
    pair_by_name(&scratch, models, !ran, search.twins);
    arena_free(&scratch);
    return search.twins;
}

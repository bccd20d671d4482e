// Finding and sharing routes.
//
// Walking a view is expensive, so a transfer's runs are recorded once as a list of legs. Routes are
// memoised by a signature, which holds all that the walk depends on, with the variables numbered in
// order of appearance. A transfer gets no route if its signature is too long or the budget of legs
// is spent. It is then walked each time, with the same result.
#include "backend/machine/route.h"

enum { MAX_SIGNATURE = 512, MAX_SOURCES = 8, MAX_LEGS = 1 << 23 };

// All that a route depends on: the regions, the layers of the view, and its variables' mappings.
typedef struct Signature {
    int length;
    int64_t words[MAX_SIGNATURE];
    int source_count;
    const Variable *sources[MAX_SOURCES];
    bool unfit; // It is too long, or a leg could not hold its runs.
} Signature;

typedef struct KnownRoute {
    int length;
    const int64_t *words;
    Route route; // Has no `starts` if the budget ran out.
} KnownRoute;

typedef struct Router {
    Arena *arena, scratch;
    Table known;
    Signature signature;
    VEC(Leg) legs;
    int budget;
} Router;

static void sign(Signature *signature, int count, const int64_t *words) {
    signature->unfit |= count > MAX_SIGNATURE - signature->length;
    for (int i = 0; words && i < count && !signature->unfit; i++)
        signature->words[signature->length++] = words[i];
}

static int source_index(Signature *signature, const Variable *variable) {
    for (int i = 0; i < signature->source_count; i++)
        if (signature->sources[i] == variable)
            return i;
    signature->unfit |=
        signature->source_count == MAX_SOURCES || variable->mapping->widest > INT32_MAX;
    if (!signature->unfit)
        signature->sources[signature->source_count++] = variable;
    return signature->source_count - 1;
}

static void sign_view(Signature *signature, View *view) {
    for (; view && !signature->unfit; view = view->source) {
        view = view_resolve(view);
        sign(signature, 4, (int64_t[]){view->kind, view->rank, view->offset, view->piece_count});
        sign(signature, view->rank, view->dims);
        sign(signature, view->rank, view->strides);
        sign(signature, view->rank, view->block);
        sign(signature, view->piece_count + 1, view->columns);
        for (int i = 0; i < view->piece_count; i++)
            sign_view(signature, view->pieces[i]);
        if (view->variable)
            sign(signature, 2,
                 (int64_t[]){source_index(signature, view->variable),
                             (intptr_t)view->variable->mapping});
    }
}

static bool has_signature(const void *item, const void *key) {
    const KnownRoute *known = item;
    const Signature *signature = key;
    return known->length == signature->length &&
           memcmp(known->words, signature->words, (size_t)known->length * sizeof(int64_t)) == 0;
}

static void add_leg(void *context, const Run *run) {
    Router *router = context;
    if (--router->budget >= 0)
        PUSH(&router->scratch, router->legs,
             (Leg){(uint16_t)source_index(&router->signature, run->variable), (uint16_t)run->part,
                   (int32_t)run->offset, (int32_t)run->stride, (int32_t)run->count});
    else
        router->budget = -1;
}

static KnownRoute *trace_route(Router *router, const Transfer *transfer) {
    const Mapping *regions = transfer->regions;
    int *starts = NEW_ARRAY(router->arena, int, regions->count + 1);
    router->legs.count = 0;
    for (int i = 0; i < regions->count && router->budget >= 0; i++) {
        if (regions->parts[i].leader == i)
            transfer_walk(transfer, i, add_leg, router);
        starts[i + 1] = router->legs.count;
    }
    const Signature *signature = &router->signature;
    KnownRoute *known = NEW(router->arena, KnownRoute);
    *known = (KnownRoute){signature->length,
                          COPY_ARRAY(router->arena, int64_t, signature->words, signature->length),
                          {0}};
    if (router->budget >= 0)
        known->route =
            (Route){COPY_ARRAY(router->arena, Leg, router->legs.items, router->legs.count), starts};
    return known;
}

static void add_route(Router *router, Transfer *transfer) {
    Signature *signature = &router->signature;
    signature->length = signature->source_count = 0;
    signature->unfit = transfer->regions->widest > INT32_MAX;
    sign(signature, 1, (int64_t[]){(intptr_t)transfer->regions});
    sign_view(signature, transfer->view);
    if (signature->unfit)
        return;
    uint64_t hash = hash_bytes(0, signature->words, (size_t)signature->length * sizeof(int64_t));
    KnownRoute *known = table_find(&router->known, hash, has_signature, signature);
    if (!known) {
        known = trace_route(router, transfer);
        table_add(&router->known, hash, known);
    }
    transfer->shape = known;
    transfer->route = known->route.starts ? &known->route : NULL;
    transfer->sources =
        COPY_ARRAY(router->arena, const Variable *, signature->sources, signature->source_count);
}

void program_add_routes(Program *program) {
    Router router = {.arena = program->arena, .budget = MAX_LEGS};
    router.known.arena = &router.scratch;
    for (int i = 0; i < program->steps.count; i++)
        for (int j = 0; j < program->steps.items[i]->transfers.count; j++)
            add_route(&router, &program->steps.items[i]->transfers.items[j]);
    arena_free(&router.scratch);
}

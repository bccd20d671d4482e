// Routes: the runs of a transfer, worked out once. Pricing and executing both follow them, and
// transfers that differ only in their variables, as those of a model's layers do, share one.
#pragma once

#include "backend/machine/program.h"

// A Run, of the variable that the transfer has at position `source`.
typedef struct Leg {
    uint16_t source, part;
    int32_t offset, stride, count;
} Leg;

struct Route {
    const Leg *legs;
    const int *starts; // The first leg of each part of the regions, and then their number.
};

// Gives transfers their routes, as far as a budget of memory goes.
void program_add_routes(Program *program);

static inline Run leg_run(const Transfer *transfer, Leg leg) {
    return (Run){transfer->sources[leg.source], leg.part, leg.offset, leg.stride, leg.count};
}

// Visits the runs of a part that is its own leader.
static inline void transfer_walk(const Transfer *transfer, int part, RunVisitor *visit,
                                 void *context) {
    const Route *route = transfer->route;
    if (!route) {
        const Part *region = &transfer->regions->parts[part];
        view_walk(transfer->view, region->begin, region->count, visit, context);
        return;
    }
    for (int i = route->starts[part]; i < route->starts[part + 1]; i++) {
        Run run = leg_run(transfer, route->legs[i]);
        visit(context, &run);
    }
}

// Pricing steps, and adding up live bytes. A copy is priced from the runs that it would move.
#include "backend/machine/profile.h"

#include <stdlib.h>

#include "backend/machine/cycles.h"
#include "backend/machine/route.h"
#include "base/checked.h"

// ---- Copies

// One tile's share of a copy step.
typedef struct Traffic {
    // As the home of a view's elements.
    int64_t home_bytes;
    int64_t strided, strided_bytes;        // Of the elements that it has to put in order.
    int64_t stored_bytes, stored_elements; // Of the variables involved: no element is sent twice.
    Run latest;
    int latest_part; // Of the buffer that `latest` went to, plus one.
    // As the holder of a buffer.
    int64_t buffer_cycles;
    int64_t local_bytes;
} Traffic;

typedef struct Meter {
    Traffic *tiles;
    int tile_count; // Beyond which `tiles` is all zeros.
    // The part that is being walked.
    int part, tile;
    bool multicast;
    int64_t bytes, local_bytes, fragments;
    int previous_home;
} Meter;

static bool same_run(const Run *a, const Run *b) {
    return a->variable == b->variable && a->offset == b->offset && a->stride == b->stride &&
           a->count == b->count;
}

static void meter_run(void *context, const Run *run) {
    Meter *meter = context;
    int tile = run_tile(run), size = run->variable->element_bytes;
    Traffic *home = &meter->tiles[tile];
    meter->tile_count = (int)max_i64(meter->tile_count, tile + 1);
    // What a broadcast repeats crosses the exchange once, and is then copied on the tile.
    bool same_part = home->latest_part == meter->part + 1;
    int64_t distinct = same_part && same_run(run, &home->latest) ? 0
                       : run->stride == 0                        ? 1
                                                                 : run->count;
    // What a tile has put in order goes to each receiver in one piece.
    bool strided = run->stride != 0 && run->stride != 1;
    bool follows = strided
                       ? same_part
                       : meter->previous_home == tile && run->variable == home->latest.variable &&
                             run->offset == home->latest.offset + home->latest.count;
    home->latest = *run;
    home->latest_part = meter->part + 1;
    meter->previous_home = tile;
    home->strided += strided ? distinct : 0;
    home->strided_bytes += strided ? distinct * size : 0;
    int64_t crossing = tile == meter->tile && !meter->multicast ? 0 : distinct * size;
    home->home_bytes += crossing;
    meter->bytes += crossing;
    meter->local_bytes += run->count * size - crossing;
    meter->fragments += crossing > 0 && !follows;
}

// Neighbours share a bus, and receive what they both want at twice the rate.
static bool shares_with_neighbour(const Mapping *regions, int part) {
    int neighbour = ((regions->first_tile + part) ^ 1) - regions->first_tile;
    return neighbour >= 0 && neighbour < regions->count &&
           regions->parts[neighbour].leader == regions->parts[part].leader;
}

typedef struct Receipt {
    int64_t bytes, local_bytes, fragments;
    bool multicast;
} Receipt;

// Returns the bytes that the buffer's tiles exchange.
static int64_t meter_transfer(Meter *meter, const Target *target, const Transfer *transfer) {
    const Mapping *regions = transfer->regions;
    Receipt receipts[MAX_TILES];
    for (int i = 0; i < regions->count; i++) {
        receipts[i].multicast = false;
        receipts[regions->parts[i].leader].multicast = regions->parts[i].leader != i;
    }
    int64_t exchanged = 0;
    for (int i = 0; i < regions->count; i++) {
        const Part *part = &regions->parts[i];
        Receipt *receipt = &receipts[part->leader];
        if (part->leader == i) {
            *meter = (Meter){.tiles = meter->tiles,
                             .tile_count = meter->tile_count,
                             .part = meter->part + 1,
                             .tile = regions->first_tile + i,
                             .multicast = receipt->multicast,
                             .previous_home = -1};
            transfer_walk(transfer, i, meter_run, meter);
            *receipt = (Receipt){meter->bytes, meter->local_bytes, meter->fragments, false};
        }
        Traffic *holder = &meter->tiles[regions->first_tile + i];
        int rate = target->exchange_bytes * (shares_with_neighbour(regions, i) ? 2 : 1);
        holder->buffer_cycles +=
            ceil_div(receipt->bytes, rate) + FRAGMENT_CYCLES * receipt->fragments;
        holder->local_bytes += receipt->local_bytes;
        exchanged += receipt->bytes;
    }
    meter->tile_count = (int)max_i64(meter->tile_count, regions->first_tile + regions->count);
    return exchanged;
}

static void count_stored(const Meter *meter, Arena *scratch, VariableVec variables) {
    ArenaMark mark = arena_mark(scratch);
    Table counted = {.arena = scratch};
    for (int i = 0; i < variables.count; i++) {
        const Variable *variable = variables.items[i];
        const Mapping *mapping = variable->mapping;
        int parts = (int)min_i64(mapping->count, meter->tile_count - mapping->first_tile);
        if (!pointer_set_add(&counted, variable))
            continue;
        for (int part = 0; part < parts; part++) {
            Traffic *home = &meter->tiles[mapping->first_tile + part];
            home->stored_elements += mapping->parts[part].count;
            home->stored_bytes += mapping->parts[part].count * variable->element_bytes;
        }
    }
    arena_rewind(scratch, mark);
}

static StepCost copy_cost(const Target *target, const Step *step, Arena *scratch, Traffic *tiles) {
    StepCost cost = {0};
    Meter meter = {.tiles = tiles};
    for (int i = 0; i < step->transfers.count; i++)
        cost.exchanged_bytes += meter_transfer(&meter, target, &step->transfers.items[i]);
    bool scatters = step->transfers.count > 0 && step->transfers.items[0].scatters;
    count_stored(&meter, scratch, scatters ? step->writes : step->reads);
    int64_t strided = 0, strided_bytes = 0, local_bytes = 0;
    for (int i = 0; i < meter.tile_count; i++) {
        const Traffic *tile = &tiles[i];
        int64_t sending =
            ceil_div(min_i64(tile->home_bytes, tile->stored_bytes), target->exchange_bytes);
        cost.cycles.exchange = max_i64(cost.cycles.exchange, max_i64(sending, tile->buffer_cycles));
        strided = max_i64(strided, min_i64(tile->strided, tile->stored_elements));
        strided_bytes = max_i64(strided_bytes, min_i64(tile->strided_bytes, tile->stored_bytes));
        local_bytes = max_i64(local_bytes, tile->local_bytes);
    }
    memset(tiles, 0, (size_t)meter.tile_count * sizeof(Traffic));
    cost.rearranges = strided > 0;
    cost.cycles.sync = cost.exchanged_bytes > 0 ? target->sync_cycles : 0;
    cost.cycles.exchange += cost.exchanged_bytes > 0 ? LATENCY_CYCLES : 0;
    cost.cycles.compute = ceil_div(local_bytes, VECTOR_BYTES);
    if (cost.rearranges)
        cost.cycles.compute += rearrange_cycles(strided);
    else if (cost.exchanged_bytes == 0)
        cost.cycles.compute += COPY_LAUNCH_CYCLES;
    // A tile can transpose only whole blocks, which an exchange of their own has to bring together.
    if (cost.rearranges && cost.exchanged_bytes > 0) {
        cost.cycles.sync += target->sync_cycles;
        cost.cycles.exchange += LATENCY_CYCLES + ceil_div(strided_bytes, target->exchange_bytes);
        cost.cycles.compute += COMPUTE_SET_CYCLES;
    }
    return cost;
}

static int first_equal(VariableVec variables, int index) {
    int first = 0;
    while (variables.items[first] != variables.items[index])
        first++;
    return first;
}

// Layers and slices repeat the same copies, which need be metered only once.
static bool costs_alike(const void *item, const void *key) {
    const Step *a = *(const Step *const *)item, *b = key;
    bool alike = a->transfers.count == b->transfers.count && a->reads.count == b->reads.count;
    for (int i = 0; i < a->transfers.count && alike; i++)
        alike = a->transfers.items[i].shape == b->transfers.items[i].shape;
    for (int i = 0; i < a->reads.count && alike; i++)
        alike = first_equal(a->reads, i) == first_equal(b->reads, i);
    return alike;
}

// The tiles send and receive while the links carry, so the slower of the two counts.
static StepCost link_cost(const Target *target, const Step *step, StepCost on_tiles) {
    StepCost cost = {.cycles.sync = CHIP_SYNC_CYCLES};
    for (int i = 0; i < step->transfers.count; i++) {
        const Variable *buffer = step->transfers.items[i].buffer;
        cost.exchanged_bytes += buffer->mapping->covered * buffer->element_bytes;
    }
    cost.cycles.exchange =
        max_i64(cycles_total(on_tiles.cycles),
                link_cycles(target, abs(step->chip - step->source_chip), cost.exchanged_bytes));
    return cost;
}

// ---- Steps

static StepCost compute_set_cost(const ComputeSet *set) {
    int64_t slowest = 0, latest = 0, busy = 0, counts[MAX_FIELDS] = {0};
    for (int i = 0; i < set->fields[0].regions->count; i++) {
        // Vertices with as many elements as the one before are taken to cost as much.
        bool differs = false;
        for (int f = 0; f < set->field_count; f++) {
            differs |= counts[f] != set->fields[f].regions->parts[i].count;
            counts[f] = set->fields[f].regions->parts[i].count;
        }
        if (differs) {
            Vertex vertex = {.index = i, .state = set->state, .counts = counts};
            latest = set->codelet->cycles(&vertex);
        }
        slowest = max_i64(slowest, latest);
        busy += latest;
    }
    return (StepCost){.cycles.compute = COMPUTE_SET_CYCLES + slowest, .busy = busy};
}

const StepCost *program_costs(const Program *program) {
    StepCost *costs = NEW_ARRAY(program->arena, StepCost, program->steps.count);
    Arena scratch = {0};
    Traffic *tiles = NEW_ARRAY(&scratch, Traffic, MAX_TILES);
    Table metered = {.arena = &scratch};
    const Target *target = program->target;
    for (int i = 0; i < program->steps.count; i++) {
        const Step *step = program->steps.items[i];
        uint64_t hash = 0;
        bool shaped = step->kind == STEP_COPY && !step_crosses_chips(step);
        for (int t = 0; t < step->transfers.count; t++) {
            hash = hash_mix(hash, (uintptr_t)step->transfers.items[t].shape);
            shaped &= step->transfers.items[t].shape && !step->transfers.items[t].scatters;
        }
        Step **earlier = shaped ? table_find(&metered, hash, costs_alike, step) : NULL;
        if (shaped && !earlier)
            table_add(&metered, hash, &program->steps.items[i]);
        if (step_crosses_chips(step))
            costs[i] = link_cost(target, step, copy_cost(target, step, &scratch, tiles));
        else if (earlier)
            costs[i] = costs[earlier - program->steps.items];
        else if (step->kind == STEP_COPY)
            costs[i] = copy_cost(target, step, &scratch, tiles);
        else if (step->kind == STEP_COMPUTE)
            costs[i] = compute_set_cost(&step->set);
        else if (step->kind == STEP_BRANCH)
            costs[i] = (StepCost){.cycles = {.exchange = 1, .sync = target->sync_cycles},
                                  .exchanged_bytes = target->tiles};
    }
    arena_free(&scratch);
    return costs;
}

// ---- Memory

static int first_tile_of(const Variable *variable) {
    return variable->chip * MAX_TILES + variable->mapping->first_tile;
}

int64_t variable_bytes_on_tile(const Variable *variable, int tile) {
    int part = tile - first_tile_of(variable);
    if (part < 0 || part >= variable->mapping->count)
        return 0;
    return variable_bytes(variable, variable->mapping->parts[part].count);
}

// Adds `sign` times the variables to the tiles, and returns the change in all.
static int64_t occupy(VariableVec variables, int sign, int64_t *live, int64_t *peaks) {
    int64_t change = 0;
    for (int i = 0; i < variables.count; i++) {
        const Mapping *mapping = variables.items[i]->mapping;
        for (int part = 0, tile = first_tile_of(variables.items[i]); part < mapping->count;
             part++, tile++) {
            int64_t bytes = sign * variable_bytes(variables.items[i], mapping->parts[part].count);
            live[tile] += bytes;
            peaks[tile] = max_i64(peaks[tile], live[tile]);
            change += bytes;
        }
    }
    return change;
}

static int64_t bytes_on_tile(VariableVec variables, int tile) {
    int64_t bytes = 0;
    for (int i = 0; i < variables.count; i++)
        bytes += variable_bytes_on_tile(variables.items[i], tile);
    return bytes;
}

static void follow_peak_tile(Profile *profile) {
    const Program *program = profile->program;
    int64_t *bytes = NEW_ARRAY(program->arena, int64_t, program->steps.count + 2) + 1, live = 0;
    profile->peak_step = -1;
    for (int step = -1; step <= program->steps.count; step++) {
        bytes[step] = live + bytes_on_tile(profile->liveness.births[step], profile->peak_tile);
        live = bytes[step] - bytes_on_tile(profile->liveness.deaths[step], profile->peak_tile);
        if (bytes[step] > bytes[profile->peak_step])
            profile->peak_step = step;
    }
    profile->peak_tile_live_bytes = bytes;
}

void profile_measure_memory(Profile *profile) {
    const Program *program = profile->program;
    int tiles = program->chips * MAX_TILES;
    int64_t *peaks = NEW_ARRAY(program->arena, int64_t, tiles);
    int64_t *constants = NEW_ARRAY(program->arena, int64_t, tiles);
    int64_t *totals = NEW_ARRAY(program->arena, int64_t, program->steps.count + 2) + 1;
    int64_t *live = NEW_ARRAY(program->arena, int64_t, tiles), total = 0;
    for (int step = -1; step <= program->steps.count; step++) {
        totals[step] = total + occupy(profile->liveness.births[step], 1, live, peaks);
        total = totals[step] + occupy(profile->liveness.deaths[step], -1, live, peaks);
    }
    for (int i = 0; i < program->variables.count; i++)
        if (variable_stays(program->variables.items[i]->kind))
            occupy((VariableVec){&program->variables.items[i], 1, 1}, 1, live, constants);
    for (int tile = 0; tile < tiles; tile++)
        if (peaks[tile] > peaks[profile->peak_tile])
            profile->peak_tile = tile;
    profile->live_bytes = totals;
    profile->tile_peak_bytes = peaks;
    profile->tile_constant_bytes = constants;
    follow_peak_tile(profile);
}

// An activation, as opposed to a gradient, a converted weight or something that the slices share.
static bool belongs_to_run(const Variable *variable, int slices) {
    const Node *node = variable->node;
    return node && variable->kind == VARIABLE_TEMPORARY && !(node->flags & NODE_BACKWARD) &&
           (node->slice || !slices) &&
           !(node->operand_count == 1 && node->inputs[0]->flags & VALUE_CARRIED);
}

// While an activation waits for its last reader, each period brings another run's copy of it. If
// the batch is sliced, it is the slices that follow one another.
const int64_t *profile_pipeline_bytes(const Profile *profile, int64_t period) {
    const Program *program = profile->program;
    int tiles = program->chips * MAX_TILES, slices = 0;
    int64_t *starts = NEW_ARRAY(program->arena, int64_t, program->steps.count + 1);
    for (int i = 0; i < program->steps.count; i++) {
        const Node *node = program->steps.items[i]->node;
        starts[i + 1] = starts[i] + cycles_total(profile->costs[i].cycles) * profile->executions[i];
        slices = (int)max_i64(slices, node ? node->slice : 0);
    }
    period = max_i64(1, period / max_i64(1, slices));
    int64_t *bytes = COPY_ARRAY(program->arena, int64_t, profile->tile_peak_bytes, tiles);
    for (int i = 0; i < program->variables.count && program->chips > 1; i++) {
        const Variable *variable = program->variables.items[i];
        Lifetime lifetime = profile->liveness.lifetimes[i];
        if (!belongs_to_run(variable, slices) || lifetime.first >= lifetime.last ||
            lifetime.last == program->steps.count)
            continue;
        int64_t others = (starts[lifetime.last] - starts[lifetime.first]) / period;
        for (int part = 0; part < variable->mapping->count && others; part++)
            bytes[first_tile_of(variable) + part] +=
                others * variable_bytes(variable, variable->mapping->parts[part].count);
    }
    return bytes;
}

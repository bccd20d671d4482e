// Running a program. Only copies move bytes between tiles, and a vertex is handed pointers into its
// own tile's memory and nothing else.
#include "backend/machine/memory.h"
#include "backend/machine/route.h"
#include "base/guard.h"
#include "ops/work.h"

enum { PREFETCH_TILES = 2, PREFETCH_BYTES = 2048 };

// The host would not guess that it is about to go to the next tile's memory, far from this one's.
static inline void prefetch(const char *bytes, int64_t count) {
    for (int64_t at = 0; at < count && at < PREFETCH_BYTES; at += CACHE_LINE)
        __builtin_prefetch(bytes + at);
    __builtin_prefetch(bytes + count - 1);
}

// ---- Copies

// The dense end of a copy; the other end is a view.
typedef struct Cursor {
    const Memory *memory;
    char *dense;
} Cursor;

static inline void copy_elements(char *to, int64_t to_step, const char *from, int64_t from_step,
                                 int64_t count, int size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step * size, from + i * from_step * size, (size_t)size);
}

// Each case is a loop with a size that the compiler knows.
static void copy_run(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                     int size) {
    if (to_step == 1 && from_step == 1)
        memcpy(to, from, (size_t)(count * size));
    else if (size == 4)
        copy_elements(to, to_step, from, from_step, count, 4);
    else if (size == 2)
        copy_elements(to, to_step, from, from_step, count, 2);
    else if (size == 1)
        copy_elements(to, to_step, from, from_step, count, 1);
    else
        copy_elements(to, to_step, from, from_step, count, 8);
}

static void gather_run(void *context, const Run *run) {
    Cursor *cursor = context;
    int size = run->variable->element_bytes;
    const char *stored = memory_at(cursor->memory, run->variable, run->part, run->offset);
    copy_run(cursor->dense, 1, stored, run->stride, run->count, size);
    cursor->dense += run->count * size;
}

static void scatter_run(void *context, const Run *run) {
    Cursor *cursor = context;
    int size = run->variable->element_bytes;
    char *stored = memory_at(cursor->memory, run->variable, run->part, run->offset);
    copy_run(stored, run->stride, cursor->dense, 1, run->count, size);
    cursor->dense += run->count * size;
}

static void prefetch_sources(const Memory *memory, const Transfer *transfer, int part) {
    const Route *route = transfer->route;
    for (int i = route ? route->starts[part] : 0; route && i < route->starts[part + 1]; i++) {
        Run run = leg_run(transfer, route->legs[i]);
        __builtin_prefetch(memory_at(memory, run.variable, run.part, run.offset));
    }
}

static void run_transfer(const Memory *memory, const Transfer *transfer) {
    const Variable *buffer = transfer->buffer;
    for (int i = 0; i < transfer->regions->count; i++) {
        const Part *part = &transfer->regions->parts[i];
        Cursor cursor = {memory, memory_at(memory, buffer, i, 0)};
        if (i + PREFETCH_TILES < transfer->regions->count) {
            prefetch(memory_at(memory, buffer, i + PREFETCH_TILES, 0),
                     part->count * buffer->element_bytes);
            prefetch_sources(memory, transfer, i + 1);
        }
        // Every receiver of a multicast hears the same bytes.
        if (part->leader != i)
            memcpy(cursor.dense, memory_at(memory, buffer, (int)part->leader, 0),
                   (size_t)(part->count * buffer->element_bytes));
        else if (transfer->scatters)
            transfer_walk(transfer, i, scatter_run, &cursor);
        else
            transfer_walk(transfer, i, gather_run, &cursor);
    }
}

static void run_stream(const Memory *memory, Stream stream, RunVisitor *direction) {
    if (stream.data)
        view_walk(stream.view, 0, stream.view->count, direction, &(Cursor){memory, stream.data});
}

// ---- Compute sets

static Status run_compute_set(const Memory *memory, const ComputeSet *set, Arena *stack,
                              Error *error) {
    void *fields[MAX_FIELDS];
    int64_t counts[MAX_FIELDS];
    const Mapping *vertices = set->fields[0].regions;
    ArenaMark empty = arena_mark(stack);
    for (int i = 0; i < vertices->count; i++) {
        for (int f = 0; f < set->field_count; f++) {
            const Variable *variable = set->fields[f].variable;
            const Part *region = &set->fields[f].regions->parts[i];
            int part = vertices->first_tile + i - variable->mapping->first_tile;
            fields[f] = memory_at(memory, variable, part,
                                  region->begin - variable->mapping->parts[part].begin);
            counts[f] = region->count;
            if (i + PREFETCH_TILES < vertices->count)
                prefetch(memory_at(memory, variable, part + PREFETCH_TILES, 0),
                         region->count * variable->element_bytes);
        }
        TRY(set->codelet->run(&(Vertex){i, set->state, counts, fields, stack, error}));
        arena_rewind(stack, empty);
    }
    return STATUS_OK;
}

// ---- Control

static bool need_all(bool *needed, VariableVec variables) {
    bool grew = false;
    for (int i = 0; i < variables.count; i++) {
        grew |= !needed[variables.items[i]->id];
        needed[variables.items[i]->id] = true;
    }
    return grew;
}

// Marks the steps that no branch depends on. Returns whether there is a branch.
static bool mark_idle_steps(const Program *program, Arena *arena, bool *idle) {
    bool *needed = NEW_ARRAY(arena, bool, program->variables.count), branches = false;
    for (bool grew = true; grew;) {
        grew = false;
        for (int i = program->steps.count - 1; i >= 0; i--) {
            const Step *step = program->steps.items[i];
            branches |= step->kind == STEP_BRANCH;
            idle[i] = step->kind == STEP_COPY || step->kind == STEP_COMPUTE;
            for (int j = 0; j < step->writes.count; j++)
                idle[i] &= !needed[step->writes.items[j]->id];
            if (!idle[i])
                grew |= need_all(needed, step->reads);
        }
    }
    return branches;
}

static void mark_used(VariableVec variables, bool *unused) {
    for (int i = 0; i < variables.count; i++)
        unused[variables.items[i]->id] = false;
}

// By variable: the temporaries that only idle steps touch.
static const bool *find_unused(const Program *program, const bool *idle, Arena *arena) {
    bool *unused = NEW_ARRAY(arena, bool, program->variables.count);
    for (int i = 0; i < program->variables.count; i++)
        unused[i] = program->variables.items[i]->kind == VARIABLE_TEMPORARY;
    for (int i = 0; i < program->steps.count; i++) {
        if (idle[i])
            continue;
        mark_used(program->steps.items[i]->reads, unused);
        mark_used(program->steps.items[i]->writes, unused);
    }
    return unused;
}

bool program_branches_on_absent_input(Program *program) {
    bool *idle = NEW_ARRAY(program->arena, bool, program->steps.count);
    if (!mark_idle_steps(program, program->arena, idle))
        return false;
    VariableVec absent = {0};
    for (int i = 0; i < program->inputs.count; i++)
        if (!program->inputs.items[i].data)
            program_collect_variables(program, program->inputs.items[i].view, &absent);
    bool *needed = NEW_ARRAY(program->arena, bool, program->variables.count);
    for (int i = 0; i < program->steps.count; i++)
        if (!idle[i])
            need_all(needed, program->steps.items[i]->reads);
    for (int i = 0; i < absent.count; i++)
        if (needed[absent.items[i]->id])
            return true;
    return false;
}

// Sets `next` if the step goes anywhere but on.
static Status run_step(const Memory *memory, const Step *step, Arena *stack, int *next,
                       Error *error) {
    char truth = 0;
    switch (step->kind) {
    case STEP_COPY:
        for (int i = 0; i < step->transfers.count; i++)
            run_transfer(memory, &step->transfers.items[i]);
        break;
    case STEP_COMPUTE:
        return run_compute_set(memory, &step->set, stack, error);
    case STEP_BRANCH:
        run_stream(memory, (Stream){step->predicate, .data = &truth}, gather_run);
        *next = truth ? *next : step->target;
        break;
    case STEP_JUMP:
        *next = step->target;
    }
    return STATUS_OK;
}

enum { STEP_WORK = 30, IDLE_STEP_WORK = 4 };

static double regions_work(const Mapping *regions) {
    return (double)regions->count * (double)(STEP_WORK + regions->widest);
}

// What it takes this computer to run a step, in the units of a LoopBudget.
static double step_work(const Step *step) {
    double work = STEP_WORK;
    for (int i = 0; i < step->transfers.count; i++)
        work += regions_work(step->transfers.items[i].regions);
    for (int i = 0; i < step->set.field_count; i++)
        work += regions_work(step->set.fields[i].regions);
    return work;
}

static Status run_steps(const Program *program, const Memory *memory, const bool *idle,
                        double loop_limit, Arena *stack, int64_t *executions, Error *error) {
    VEC(Stream) *arrivals = arena_alloc(stack, (size_t)program->steps.count + 1, sizeof *arrivals);
    for (int i = 0; i < program->inputs.count; i++) {
        Stream input = program->inputs.items[i];
        if (input.step < 0)
            run_stream(memory, input, scatter_run);
        else
            PUSH(stack, arrivals[input.step], input);
    }
    LoopBudget budget = {.limit = loop_limit};
    double *work = NEW_ARRAY(stack, double, program->steps.count);
    for (int next = 0; next < program->steps.count;) {
        guard_poll();
        int index = next++;
        const Step *step = program->steps.items[index];
        for (int i = 0; i < arrivals[index].count; i++)
            run_stream(memory, arrivals[index].items[i], scatter_run);
        // A step that runs a second time is in a loop.
        if (++executions[index] == 2)
            work[index] = idle[index] ? IDLE_STEP_WORK : step_work(step);
        budget.spent += work[index];
        Status status = idle[index] ? STATUS_OK : run_step(memory, step, stack, &next, error);
        if (status == STATUS_OK && next <= index)
            status = loop_budget_check(&budget, error);
        if (status != STATUS_OK)
            return fail_at_node(error, status, step->node);
    }
    for (int i = 0; i < program->outputs.count; i++)
        run_stream(memory, program->outputs.items[i], gather_run);
    return STATUS_OK;
}

Status program_execute(Program *program, const Liveness *liveness, bool only_control,
                       double loop_limit, int64_t *executions, Error *error) {
    bool *idle = NEW_ARRAY(program->arena, bool, program->steps.count);
    if (only_control && !mark_idle_steps(program, program->arena, idle)) {
        for (int i = 0; i < program->steps.count; i++)
            executions[i] = 1;
        return STATUS_OK;
    }
    Arena scratch = {0};
    Memory memory;
    const bool *unused = find_unused(program, idle, &scratch);
    Status status = memory_open(&memory, program, liveness, unused, &scratch, error);
    if (status == STATUS_OK) {
        status = run_steps(program, &memory, idle, loop_limit, &scratch, executions, error);
        memory_close(&memory);
    }
    arena_free(&scratch);
    return status;
}

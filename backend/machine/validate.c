// The rules of the machine, checked before anything runs. A lowering that breaks one has a bug, or
// was told to write in place where that is not safe.
#include "backend/machine/program.h"

#include <inttypes.h>

typedef struct Validator {
    Program *program;
    Arena scratch;
    bool *written; // By variable: whether the host or an earlier step writes it.
    int *writer;   // By variable: the latest step that does, plus one.
    Error *error;
} Validator;

static Status check_local(const Validator *validator, const VertexField *field,
                          const Mapping *vertices) {
    const Mapping *regions = field->regions, *storage = field->variable->mapping;
    const char *name = field->variable->name;
    if (regions->first_tile != vertices->first_tile || regions->count != vertices->count)
        return fail(validator->error, STATUS_INVALID,
                    "'%s' is not wired to the tiles that the vertices run on", name);
    for (int i = 0; regions != storage && i < regions->count; i++) {
        int64_t first = regions->parts[i].begin, last = first + regions->parts[i].count - 1;
        if (last >= storage->covered)
            return fail(validator->error, STATUS_INVALID, "'%s' has no element %" PRId64, name,
                        last);
        for (int end = 0; end < 2; end++) {
            int home = storage->first_tile + mapping_find(storage, end ? last : first);
            if (home != regions->first_tile + i)
                return fail(validator->error, STATUS_INVALID,
                            "the vertex on tile %d uses element %" PRId64
                            " of '%s', which is on tile %d, and no exchange brought it",
                            regions->first_tile + i, end ? last : first, name, home);
        }
    }
    return STATUS_OK;
}

static bool fields_meet(const VertexField *a, const VertexField *b) {
    for (int i = 0; a->variable == b->variable && i < a->regions->count; i++) {
        const Part *p = &a->regions->parts[i], *q = &b->regions->parts[i];
        if (p->begin < q->begin + q->count && q->begin < p->begin + p->count)
            return true;
    }
    return false;
}

// A tile has one vertex, so vertices that keep to their tiles cannot disturb each other.
static Status check_compute(Validator *validator, Step *step) {
    const ComputeSet *set = &step->set;
    for (int i = 0; i < set->field_count; i++) {
        const VertexField *field = &set->fields[i];
        TRY(check_local(validator, field, set->fields[0].regions));
        for (int j = 0; j < i && j < set->output_count; j++) {
            bool in_place = i >= set->output_count && field->regions == set->fields[j].regions;
            if (!in_place && fields_meet(field, &set->fields[j]))
                return fail(validator->error, STATUS_INVALID,
                            i < set->output_count ? "an element of '%s' is written twice"
                                                  : "'%s' is read while it is written",
                            field->variable->name);
        }
        VariableVec *list = i < set->output_count ? &step->writes : &step->reads;
        PUSH(validator->program->arena, *list, field->variable);
    }
    return STATUS_OK;
}

static Status check_transfer(Validator *validator, const Transfer *transfer) {
    const Mapping *regions = transfer->regions, *storage = transfer->buffer->mapping;
    bool fits = regions->first_tile == storage->first_tile && regions->count == storage->count;
    for (int i = 0; fits && i < regions->count; i++)
        fits = regions->parts[i].count == storage->parts[i].count &&
               regions->parts[i].begin + regions->parts[i].count <= transfer->view->count;
    if (!fits || transfer->view->dtype != transfer->buffer->dtype)
        return fail(validator->error, STATUS_INVALID, "'%s' does not match what is copied",
                    transfer->buffer->name);
    if (transfer->scatters &&
        (!regions->covered || (!view_whole_variable(transfer->view) &&
                               view_has_repeats(&validator->scratch, transfer->view))))
        return fail(validator->error, STATUS_INVALID,
                    "an element is written twice: the destination of '%s' holds it more than once",
                    transfer->buffer->name);
    return STATUS_OK;
}

// The variables that a view really reaches: a slice of a Pad may miss the border.
typedef struct Destinations {
    Arena *arena;
    VariableVec *variables;
    int first; // Those before it are other views'.
} Destinations;

static void note_written(void *context, const Run *run) {
    Destinations *destinations = context;
    for (int i = destinations->variables->count - 1; i >= destinations->first; i--)
        if (destinations->variables->items[i] == run->variable)
            return;
    PUSH(destinations->arena, *destinations->variables, (Variable *)run->variable);
}

// Transfers happen at once, so no variable may be the destination of two, or also be a source.
static Status check_copy(Validator *validator, Step *step, int index) {
    Program *program = validator->program;
    for (int i = 0; i < step->transfers.count; i++) {
        const Transfer *transfer = &step->transfers.items[i];
        TRY(check_transfer(validator, transfer));
        VariableVec *buffers = transfer->scatters ? &step->reads : &step->writes;
        PUSH(program->arena, *buffers, transfer->buffer);
        if (transfer->scatters && !view_whole_variable(transfer->view))
            view_walk(transfer->view, 0, transfer->view->count, note_written,
                      &(Destinations){program->arena, &step->writes, step->writes.count});
        else
            program_collect_variables(program, transfer->view,
                                      transfer->scatters ? &step->writes : &step->reads);
    }
    for (int i = 0; i < step->writes.count; i++) {
        const Variable *variable = step->writes.items[i];
        if (validator->writer[variable->id] == index + 1)
            return fail(validator->error, STATUS_INVALID, "'%s' is written twice", variable->name);
        validator->writer[variable->id] = index + 1;
    }
    for (int i = 0; i < step->reads.count; i++)
        if (validator->writer[step->reads.items[i]->id] == index + 1)
            return fail(validator->error, STATUS_INVALID, "'%s' is read while it is written",
                        step->reads.items[i]->name);
    return STATUS_OK;
}

static Status check_written(const Validator *validator, VariableVec reads) {
    for (int i = 0; i < reads.count; i++)
        if (reads.items[i]->kind == VARIABLE_TEMPORARY && !validator->written[reads.items[i]->id])
            return fail(validator->error, STATUS_INVALID, "'%s' is read before it is written",
                        reads.items[i]->name);
    return STATUS_OK;
}

static Status check_chip(const Validator *validator, VariableVec variables, int chip) {
    for (int i = 0; i < variables.count; i++)
        if (variables.items[i]->chip != chip)
            return fail(validator->error, STATUS_INVALID,
                        "chip %d uses '%s', which is on chip %d, and no copy brought it", chip,
                        variables.items[i]->name, variables.items[i]->chip);
    return STATUS_OK;
}

static Status check_step(Validator *validator, Step *step, int index) {
    if (step->kind == STEP_COMPUTE)
        TRY(check_compute(validator, step));
    else if (step->kind == STEP_COPY)
        TRY(check_copy(validator, step, index));
    else if (step->kind == STEP_BRANCH)
        program_collect_variables(validator->program, step->predicate, &step->reads);
    TRY(check_chip(validator, step->reads, step->source_chip));
    TRY(check_chip(validator, step->writes, step->chip));
    TRY(check_written(validator, step->reads));
    for (int i = 0; i < step->writes.count; i++) {
        const Variable *variable = step->writes.items[i];
        if (variable->kind == VARIABLE_CONSTANT)
            return fail(validator->error, STATUS_INVALID, "the constant '%s' is written",
                        variable->name);
        validator->written[variable->id] = true;
    }
    return STATUS_OK;
}

static Status check_program(Validator *validator) {
    Program *program = validator->program;
    for (int i = 0; i < program->steps.count; i++) {
        Step *step = program->steps.items[i];
        Status status = check_step(validator, step, i);
        if (status != STATUS_OK) {
            fail_within(validator->error, status, "step %d (%s)", i, step->name);
            return fail_at_node(validator->error, status, step->node);
        }
    }
    VariableVec outputs = {0};
    for (int i = 0; i < program->outputs.count; i++)
        program_collect_variables(program, program->outputs.items[i].view, &outputs);
    return check_written(validator, outputs);
}

Status program_validate(Program *program, Error *error) {
    Validator validator = {.program = program, .error = error};
    validator.written = NEW_ARRAY(&validator.scratch, bool, program->variables.count);
    validator.writer = NEW_ARRAY(&validator.scratch, int, program->variables.count);
    Status status = check_program(&validator);
    arena_free(&validator.scratch);
    return status;
}

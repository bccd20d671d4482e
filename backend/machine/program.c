// Building a program, and working out when its variables are live.
#include "backend/machine/program.h"

#include <assert.h>

#include "base/checked.h"

Program *program_new(Arena *arena, const Target *target) {
    Program *program = NEW(arena, Program);
    *program =
        (Program){.arena = arena, .target = target, .chips = 1, .mappings = {.arena = arena}};
    return program;
}

Variable *program_add_variable(Program *program, DType dtype, const Mapping *partition,
                               const char *name, const Node *node) {
    assert(partition->covered > 0);
    Variable *variable = NEW(program->arena, Variable);
    *variable = (Variable){.id = program->variables.count,
                           .dtype = dtype,
                           .element_bytes = dtype_size(dtype),
                           .chip = program->chip,
                           .mapping = partition,
                           .name = name,
                           .node = node,
                           .first_step = program->steps.count};
    PUSH(program->arena, program->variables, variable);
    return variable;
}

Step *program_add_step(Program *program, StepKind kind, const char *name, const Node *node) {
    Step *step = NEW(program->arena, Step);
    *step = (Step){.kind = kind,
                   .name = name,
                   .node = node,
                   .chip = program->chip,
                   .source_chip = program->chip};
    PUSH(program->arena, program->steps, step);
    return step;
}

void program_collect_variables(Program *program, View *view, VariableVec *variables) {
    ViewVec leaves = {0};
    view_leaves(program->arena, view, &leaves);
    for (int i = 0; i < leaves.count; i++) {
        assert(leaves.items[i]->variable);
        PUSH(program->arena, *variables, leaves.items[i]->variable);
    }
}

Status fail_at_node(Error *error, Status status, const Node *node) {
    if (!node)
        return status;
    return fail_within(error, status, "node '%s' (%s)", node_label(node), node_op_name(node));
}

int64_t variable_bytes(const Variable *variable, int64_t count) {
    return ceil_div(count * variable->element_bytes, VECTOR_BYTES) * VECTOR_BYTES;
}

static void touch(Lifetime *lifetimes, VariableVec variables, int step) {
    for (int i = 0; i < variables.count; i++) {
        Lifetime *lifetime = &lifetimes[variables.items[i]->id];
        lifetime->first = (int)min_i64(lifetime->first, step);
        lifetime->last = (int)max_i64(lifetime->last, step);
    }
}

// What a loop finds when it starts, it needs again on its next turn.
static void extend_over_loop(const Program *program, Lifetime *lifetimes, int head, int tail) {
    for (int i = head; i < tail; i++) {
        VariableVec reads = program->steps.items[i]->reads;
        for (int j = 0; j < reads.count; j++) {
            Lifetime *lifetime = &lifetimes[reads.items[j]->id];
            if (lifetime->first < head)
                lifetime->last = (int)max_i64(lifetime->last, tail);
        }
    }
}

// Each streamed input arrives just before the first step that reads any of it. A program that
// branches may skip that step or repeat it, so it gets them all at the start.
static void time_streams(Program *program, Lifetime *lifetimes) {
    bool branches = false;
    for (int i = 0; i < program->steps.count; i++)
        branches |= program->steps.items[i]->kind == STEP_BRANCH;
    for (int i = 0; i < program->inputs.count; i++) {
        VariableVec parts = {0};
        program_collect_variables(program, program->inputs.items[i].view, &parts);
        int first = branches ? -1 : program->steps.count - 1;
        for (int j = 0; j < parts.count; j++)
            first = (int)min_i64(first, lifetimes[parts.items[j]->id].first);
        touch(lifetimes, parts, first);
        program->inputs.items[i].step = first;
    }
}

static Lifetime *find_lifetimes(Program *program) {
    int end = program->steps.count;
    Lifetime *lifetimes = NEW_ARRAY(program->arena, Lifetime, program->variables.count);
    for (int i = 0; i < program->variables.count; i++) {
        VariableKind kind = program->variables.items[i]->kind;
        lifetimes[i].first = kind == VARIABLE_TEMPORARY || kind == VARIABLE_STREAMED ? end : -1;
        lifetimes[i].last = variable_stays(kind) ? end : -1;
    }
    for (int i = 0; i < end; i++) {
        const Step *step = program->steps.items[i];
        touch(lifetimes, step->reads, i);
        touch(lifetimes, step->writes, i);
        if (step->kind == STEP_JUMP && step->target <= i)
            extend_over_loop(program, lifetimes, step->target, i);
    }
    VariableVec outputs = {0};
    for (int i = 0; i < program->outputs.count; i++)
        program_collect_variables(program, program->outputs.items[i].view, &outputs);
    touch(lifetimes, outputs, end);
    time_streams(program, lifetimes);
    return lifetimes;
}

Liveness program_liveness(Program *program) {
    Arena *arena = program->arena;
    Lifetime *lifetimes = find_lifetimes(program);
    VariableVec *births = NEW_ARRAY(arena, VariableVec, program->steps.count + 2) + 1;
    VariableVec *deaths = NEW_ARRAY(arena, VariableVec, program->steps.count + 2) + 1;
    for (int i = 0; i < program->variables.count; i++) {
        if (lifetimes[i].first > lifetimes[i].last)
            continue;
        PUSH(arena, births[lifetimes[i].first], program->variables.items[i]);
        PUSH(arena, deaths[lifetimes[i].last], program->variables.items[i]);
    }
    return (Liveness){lifetimes, births, deaths};
}

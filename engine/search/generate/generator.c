// Running a plan to get a graph that matches. This is a randomised local search.
//
// The steps are run in order, each drawing from its own tape of choices. When a step or a condition
// fails, one of the steps that it depends on forgets its choices, and the plan is run again from
// there. An attempt that gets less far than the best so far has a few more tries, and is then
// undone. Without that repair, a plan just replays its tapes, which is what shrinking needs.
#include "search/generate/draw.h"

#include "base/checked.h"

Generator *generator_new(Arena *arena, const OpTable *ops, const Plan *plan, uint64_t seed) {
    Generator *generator = NEW(arena, Generator);
    *generator = (Generator){.plan = plan,
                             .arena = arena,
                             .dims = dim_table(arena),
                             .chooser = {.random = {seed}, .arena = arena},
                             .tapes = NEW_ARRAY(arena, ChoiceTape, plan->steps.count),
                             .best = NEW_ARRAY(arena, ChoiceTape, plan->steps.count),
                             .drawn = NEW_ARRAY(arena, Drawn, plan->steps.count + 1),
                             .stalls = NEW_ARRAY(arena, int, plan->steps.count),
                             .frames = NEW_ARRAY(arena, Datum *, plan->frames.count)};
    generator->builder = (Builder){.arena = &generator->drafts,
                                   .ops = ops,
                                   .dims = &generator->dims,
                                   .error = &generator->error};
    for (int i = 0; i < plan->frames.count; i++)
        generator->frames[i] =
            NEW_ARRAY(arena, Datum, plan->frames.items[i]->slot_count + SPARE_SLOTS);
    generator_aim(generator, (Aim){0});
    generator->drawn[0].mark = arena_mark(&generator->drafts);
    return generator;
}

void generator_free(Generator *generator) {
    if (generator)
        arena_free(&generator->drafts);
}

void generator_aim(Generator *generator, Aim aim) {
    generator->aim = aim;
    generator->builder.largest_result =
        min_i64(most_elements(generator), MAX_HELD_INPUT) * (int64_t)sizeof(double);
}

int64_t generator_work(const Generator *generator) {
    return generator->work;
}

bool generator_is_over_budget(const Generator *generator) {
    return generator->builder.exceeded == CLAUSE_LIMIT_BUDGET;
}

const Obstacle *generator_obstacle(const Generator *generator) {
    return &generator->obstacle;
}

void generator_load(Generator *generator, const Recipe *recipe) {
    for (int i = 0; i < generator->plan->steps.count; i++)
        tape_assign(generator->arena, &generator->tapes[i],
                    recipe ? &recipe->tapes[i] : &(ChoiceTape){0});
}

Recipe *generator_save(const Generator *generator, Arena *arena) {
    Recipe *recipe = NEW(arena, Recipe);
    recipe->count = generator->plan->steps.count;
    recipe->tapes = NEW_ARRAY(arena, ChoiceTape, recipe->count);
    for (int i = 0; i < recipe->count; i++) {
        const ChoiceTape *tape = &generator->tapes[i];
        recipe->tapes[i] = (ChoiceTape){COPY_ARRAY(arena, Choice, tape->items, tape->count),
                                        tape->count, tape->count};
    }
    return recipe;
}

void generator_edit(Generator *generator, int step, int position, int value, bool cut) {
    ChoiceTape *tape = &generator->tapes[step];
    if (position >= tape->count)
        return;
    tape->items[position].value = value;
    tape->count = cut ? position + 1 : tape->count;
}

// ---- Repairing

static int below(Generator *generator, int limit) {
    return random_below(&generator->chooser.random, limit);
}

static bool has_choice(const ChoiceTape *tape) {
    for (int i = 0; i < tape->count; i++)
        if (tape->items[i].limit != 1)
            return true;
    return false;
}

// Makes a step draw again: all of its choices, or one of them.
static void forget(Generator *generator, int step) {
    ChoiceTape *tape = &generator->tapes[step];
    if (tape->count > 0 && below(generator, 100) < (step == 0 ? 80 : 25))
        tape->items[below(generator, tape->count)].limit = 0;
    else
        tape->count = 0;
}

void generator_mutate(Generator *generator, const Recipe *other) {
    int open[MAX_STEPS] = {0}, count = 1;
    for (int i = 1; i < generator->plan->steps.count; i++)
        if (has_choice(&generator->tapes[i]))
            open[count++] = i;
    for (int changes = 1 + below(generator, 1 + count / 3); changes > 0; changes--) {
        int step = open[below(generator, count)];
        if (other && below(generator, 4) == 0)
            tape_assign(generator->arena, &generator->tapes[step], &other->tapes[step]);
        else
            forget(generator, step);
    }
    if (below(generator, 3) == 0)
        forget(generator, 0);
}

// Of the steps that the failure was made from, mostly the latest. The longer that has not helped,
// the further back it looks.
static int pick_culprit(Generator *generator, int failed) {
    const Plan *plan = generator->plan;
    const PlanStep *step = &plan->steps.items[failed];
    StepSet blamed = generator->failed ? generator->failed->reads : step->made_from;
    if (!generator->failed && step->kind != STEP_PREFERENCES) {
        const PlannedCall *call = &plan->calls.items[step->call];
        step_set_join(&blamed, &plan->steps.items[call->step].made_from);
    }
    int culprits[MAX_STEPS], count = 0, stalls = ++generator->stalls[failed];
    for (int i = failed; i > 0; i--)
        if (step_set_has(&blamed, i) && has_choice(&generator->tapes[i]))
            culprits[count++] = i;
    if (count == 0 || (stalls > 16 && below(generator, 100) < 6))
        return below(generator, 2) ? 0 : below(generator, failed + 1);
    if (stalls > 6 && below(generator, 100) < 20)
        return culprits[below(generator, count)];
    int index = 0;
    while (index < count - 1 && below(generator, 100) < (stalls > 3 ? 50 : 30))
        index++;
    return culprits[index];
}

static void note_obstacle(Generator *generator, int failed) {
    Obstacle *obstacle = &generator->obstacle;
    const Condition *condition = generator->failed;
    bool further =
        condition && (!obstacle->condition || condition->order > obstacle->condition->order);
    if (failed > obstacle->step || (failed == obstacle->step && further))
        *obstacle = (Obstacle){failed, condition, generator->error};
}

// Returns the first step that fails, or their number.
static int run_from(Generator *generator, int step) {
    while (step < generator->plan->steps.count && step_run(generator, step))
        generator->stalls[step++] = 0;
    return step;
}

// Grows with each step and each condition that is passed.
static int64_t progress_at(const Generator *generator, int failed) {
    const PlanStep *step = &generator->plan->steps.items[failed];
    int passed = 0;
    while (generator->failed && step->conditions.items[passed++] != generator->failed)
        continue;
    return (int64_t)failed << 16 | passed;
}

static void copy_tapes(Generator *generator, ChoiceTape *to, const ChoiceTape *from, int first,
                       int last) {
    for (int i = first; i <= last; i++)
        tape_assign(generator->arena, &to[i], &from[i]);
}

// Climbs: a change that loses ground gets a few more repairs to make it up, and is then undone.
bool generator_solve(Generator *generator, int64_t budget) {
    int steps = generator->plan->steps.count, changed = 0, best_step = 0, grace = 0;
    int64_t limit = generator->work + budget, best = -1;
    generator->chooser.simplest = false;
    memset(generator->stalls, 0, (size_t)steps * sizeof(int));
    for (int failed = run_from(generator, 0); failed < steps;) {
        note_obstacle(generator, failed);
        if (generator->work >= limit)
            return false;
        int64_t progress = progress_at(generator, failed);
        if (progress < best && grace-- == 0) {
            copy_tapes(generator, generator->tapes, generator->best, changed, best_step);
            int stalls = generator->stalls[best_step];
            failed = run_from(generator, changed);
            generator->stalls[best_step] = stalls;
            best = -1;
            continue;
        }
        if (progress >= best) {
            copy_tapes(generator, generator->best, generator->tapes, changed, failed);
            best = progress;
            best_step = changed = failed;
            grace = (1 << below(generator, 6)) - 1;
        }
        int culprit = pick_culprit(generator, failed);
        changed = culprit < changed ? culprit : changed;
        forget(generator, culprit);
        failed = run_from(generator, culprit);
    }
    return true;
}

bool generator_replay(Generator *generator) {
    generator->chooser.simplest = true;
    return run_from(generator, 0) == generator->plan->steps.count;
}

// ---- The result

bool generator_enforced_all(const Generator *generator) {
    return generator->cutoff >= generator->plan->condition_count;
}

static Ref *refs_of(Generator *generator, Datum datum, int *count) {
    Datum list = datum.kind == DATUM_LIST ? datum : datum_list(1, &datum);
    Ref *refs = NEW_ARRAY(&generator->drafts, Ref, list.count + 1);
    for (int i = 0; i < list.count; i++)
        refs[i] = ref_of_value(generator, list.items[i].tensor);
    *count = list.count;
    return refs;
}

static void sketch_variables(Generator *generator, Sketch *sketch) {
    const Plan *plan = generator->plan;
    SketchVariable *variables =
        NEW_ARRAY(&generator->drafts, SketchVariable, plan->bindings.count + 1);
    for (int i = 0; i <= plan->bindings.count; i++) {
        const SlotSource *binding = i < plan->bindings.count ? &plan->bindings.items[i] : NULL;
        int slot = binding ? binding->slot : plan->rule_case->out_slot;
        if (slot == NO_SLOT || (binding && (binding->frame != RULE_FRAME || binding->call >= 0)))
            continue;
        Datum datum = generator->frames[RULE_FRAME][slot];
        SketchVariable *variable = &variables[sketch->variable_count++];
        *variable = (SketchVariable){.slot = slot, .list = datum.kind == DATUM_LIST};
        variable->refs = refs_of(generator, datum, &variable->count);
    }
    sketch->variables = variables;
}

static void sketch_outputs(Generator *generator, Sketch *sketch) {
    const Plan *plan = generator->plan;
    VEC(Ref) outputs = {0};
    for (int i = 0; i < plan->rule_case->root_count; i++) {
        ValueList values = feed_values(generator, plan->roots[i]);
        for (int v = 0; v < values.count; v++)
            PUSH(&generator->drafts, outputs, ref_of_value(generator, values.items[v]));
    }
    sketch->out_count = outputs.count;
    // The preferred axis serves as a source of bits, which keeps this within the recipe.
    Random random = {(uint64_t)generator->preferences.axis};
    int most = generator->preferences.readers;
    for (int i = 0; most > 0 && i < sketch->leaf_count + sketch->site_count; i++) {
        bool is_leaf = i < sketch->leaf_count;
        for (int readers = random_below(&random, 2) * most; readers > 0; readers--)
            PUSH(&generator->drafts, outputs,
                 (Ref){is_leaf ? i : -1, is_leaf ? -1 : i - sketch->leaf_count, 0});
    }
    sketch->outputs = outputs.items;
    sketch->output_count = outputs.count;
}

Sketch *generator_sketch(Generator *generator) {
    const Plan *plan = generator->plan;
    Arena *arena = &generator->drafts;
    generator->step = plan->steps.count;
    Sketch *sketch = NEW(arena, Sketch);
    *sketch =
        (Sketch){.plan = plan,
                 .leaves = NEW_ARRAY(arena, SketchLeaf, generator->leaves.count),
                 .leaf_count = generator->leaves.count,
                 .sites = NEW_ARRAY(arena, SketchSite, generator->sites.count),
                 .site_count = generator->sites.count,
                 .symbolic = generator->preferences.symbolic,
                 .aim = generator->aim,
                 .keeps_twins = generator->preferences.readers > 0,
                 .hides_read_roots = plan->counts_uses && generator->preferences.readers == 0};
    for (int i = 0; i < sketch->leaf_count; i++) {
        sketch->leaves[i] = generator->leaves.items[i].leaf;
        sketch->leaves[i].data = leaf_sample(generator, &generator->leaves.items[i]);
        sketch->elements += sketch->leaves[i].data->count;
        sketch->hollow |= !sketch->leaves[i].data->data && !sketch->leaves[i].data->sequence &&
                          sketch->leaves[i].data->count > 0;
    }
    for (int i = 0; i < sketch->site_count; i++) {
        const Node *node = generator->sites.items[i].node;
        sketch->sites[i] = generator->sites.items[i].site;
        sketch->elements +=
            node->output_count > 0 ? max_i64(type_static_count(node->outputs[0]->type), 0) : 0;
        if (generator->sites.items[i].pads_itself && generator->preferences.axis % 4 > 0)
            sketch->symbolic = SYMBOLIC_IMAGE;
        if (node == generator->drawn[plan->roots[0].step].node)
            sketch->root = i;
    }
    for (int i = 0; i < plan->steps.count; i++) {
        const Drawn *drawn = &generator->drawn[i];
        PlanStepKind kind = plan->steps.items[i].kind;
        sketch->shares |= (kind == STEP_LEAF || kind == STEP_RUN) &&
                          drawn->values.count > drawn[1].leaf_count - drawn->leaf_count;
    }
    sketch_variables(generator, sketch);
    sketch_outputs(generator, sketch);
    return sketch;
}

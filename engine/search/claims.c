// Checking what an `inplace` item claims, by finding which elements each result element reads.
//
// This is taint tracking. The target's elements are numbered, and for each bit of those numbers the
// op is run twice: once with the elements marked that have the bit set, and once with the others. A
// result element that is marked in exactly one run of each pair reads one element, and the runs
// spell out its number. So n elements take about 2 log n runs.
#include "search/subject.h"

#include "search/shadow/shadow.h"

enum { READS_NONE = -1, READS_SEVERAL = -2 };

typedef struct Claim {
    const Instance *instance;
    const Match *match;
    const Tensor *const *data;
    Tracer tracer;
    ValueList targets;
    const Tensor **contents; // Of each target.
    int64_t total;           // The targets' elements are numbered one after another.
    const Tensor *result;
} Claim;

static const char *element_name(const Claim *claim, int64_t number) {
    Text text = {.arena = claim->tracer.builder->arena};
    int target = 0;
    while (number >= claim->contents[target]->count)
        number -= claim->contents[target++]->count;
    const char *name = claim->targets.items[target]->name;
    text_add(&text, name ? name : "it");
    text_add_position(&text, claim->contents[target], number);
    return text_string(&text);
}

static const char *result_name(const Claim *claim, int64_t element) {
    Text text = {.arena = claim->tracer.builder->arena};
    text_add(&text, "out");
    text_add_position(&text, claim->result, element);
    return text_string(&text);
}

static Shadow marked(Claim *claim, const Tensor *tensor, bool mark) {
    uint8_t *marks = NEW_ARRAY(claim->tracer.builder->arena, uint8_t, tensor->count + 1);
    memset(marks, mark ? UNCERTAINTY_UNDEFINED : UNCERTAINTY_NONE, (size_t)tensor->count);
    return (Shadow){.value = tensor, .uncertainty = tensor->sequence ? NULL : marks};
}

typedef enum Marking { MARK_NOTHING, MARK_OTHER_INPUTS, MARK_EVERYTHING } Marking;

static void bind_leaves(Claim *claim, Marking marking) {
    tracer_reset(&claim->tracer);
    claim->tracer.mark_sources = marking == MARK_EVERYTHING;
    for (int i = 0; i < claim->instance->leaf_count; i++) {
        const Leaf *leaf = &claim->instance->leaves[i];
        bool mark =
            marking == MARK_EVERYTHING || (marking == MARK_OTHER_INPUTS && !leaf->value->constant);
        tracer_bind(&claim->tracer, leaf->value, marked(claim, claim->data[i], mark));
    }
    for (int i = 0; marking == MARK_OTHER_INPUTS && i < claim->targets.count; i++)
        tracer_bind(&claim->tracer, claim->targets.items[i],
                    marked(claim, claim->contents[i], false));
}

// Marks the targets' elements whose numbers have `bit` as `value`.
static Status trace_bit(Claim *claim, const Value *out, int bit, int value, Shadow *result) {
    bind_leaves(claim, MARK_NOTHING);
    int64_t number = 0;
    for (int i = 0; i < claim->targets.count; i++) {
        Shadow shadow = marked(claim, claim->contents[i], false);
        for (int64_t e = 0; shadow.uncertainty && e < shadow.value->count; e++, number++)
            ((uint8_t *)shadow.uncertainty)[e] =
                (number >> bit & 1) == value ? UNCERTAINTY_UNDEFINED : UNCERTAINTY_NONE;
        tracer_bind(&claim->tracer, claim->targets.items[i], shadow);
    }
    return shadow_evaluate(&claim->tracer, out, result);
}

// For each result element, the number of the one element that it reads, a bit at a time.
static Status find_sources(Claim *claim, const Value *out, int64_t **sources) {
    int64_t *found = *sources =
        NEW_ARRAY(claim->tracer.builder->arena, int64_t, claim->result->count + 1);
    for (int bit = 0; bit == 0 || claim->total > INT64_C(1) << bit; bit++) {
        Shadow clear, set;
        TRY(trace_bit(claim, out, bit, 0, &clear));
        TRY(trace_bit(claim, out, bit, 1, &set));
        for (int64_t i = 0; i < claim->result->count; i++) {
            bool reads_clear = shadow_uncertainty(clear, i), reads_set = shadow_uncertainty(set, i);
            if (found[i] < 0)
                continue;
            if (reads_clear == reads_set)
                found[i] = reads_set ? READS_SEVERAL : READS_NONE;
            else
                found[i] |= (int64_t)reads_set << bit;
        }
    }
    return STATUS_OK;
}

static const char *check_overwriting(Claim *claim, const int64_t *sources) {
    Arena *arena = claim->tracer.builder->arena;
    for (int64_t i = 0; i < claim->result->count; i++) {
        if (sources[i] == READS_SEVERAL)
            return arena_format(
                arena, "%s reads more elements than %s, and the others may have been overwritten",
                result_name(claim, i), element_name(claim, i));
        if (sources[i] >= 0 && sources[i] != i)
            return arena_format(arena, "%s reads %s, which may have been overwritten",
                                result_name(claim, i), element_name(claim, sources[i]));
    }
    return NULL;
}

static bool equals_source(const Claim *claim, int64_t element, int64_t source) {
    int target = 0;
    while (source >= claim->contents[target]->count)
        source -= claim->contents[target++]->count;
    return same_element(claim->result, element, claim->contents[target], source);
}

static Status check_view(Claim *claim, const Value *out, const int64_t *sources,
                         const char **flaw) {
    Arena *arena = claim->tracer.builder->arena;
    Shadow from_others, from_anything;
    bind_leaves(claim, MARK_OTHER_INPUTS);
    TRY(shadow_evaluate(&claim->tracer, out, &from_others));
    bind_leaves(claim, MARK_EVERYTHING);
    TRY(shadow_evaluate(&claim->tracer, out, &from_anything));
    for (int64_t i = 0; i < claim->result->count && !*flaw; i++) {
        if (sources[i] == READS_SEVERAL)
            *flaw = arena_format(arena, "%s is computed from several elements, so it is no view",
                                 result_name(claim, i));
        else if (sources[i] == READS_NONE && shadow_uncertainty(from_anything, i))
            *flaw = arena_format(arena, "%s is neither an aliased element nor a constant border",
                                 result_name(claim, i));
        else if (sources[i] >= 0 && !equals_source(claim, i, sources[i]))
            *flaw = arena_format(arena, "%s differs from %s, so it is no view",
                                 result_name(claim, i), element_name(claim, sources[i]));
        else if (shadow_uncertainty(from_others, i))
            *flaw = arena_format(arena, "%s depends on a tensor that is not aliased",
                                 result_name(claim, i));
    }
    return STATUS_OK;
}

static Flaw check_types(const Claim *claim, const char **message) {
    Arena *arena = claim->tracer.builder->arena;
    bool modifies = claim->instance->rule->modifies;
    for (int i = 0; i < claim->targets.count; i++) {
        const Tensor *target = claim->contents[i];
        if (target->dtype == claim->result->dtype &&
            (!modifies || tensor_same_shape(target, claim->result)))
            continue;
        *message = arena_format(arena, "the result is %s, but what it %s is %s",
                                type_string(arena, type_of_tensor(arena, claim->result)),
                                modifies ? "overwrites" : "aliases",
                                type_string(arena, type_of_tensor(arena, target)));
        return target->dtype != claim->result->dtype ? FLAW_DTYPE : FLAW_SHAPE;
    }
    return FLAW_NONE;
}

static Status judge_output(Claim *claim, const Value *out, Finding *finding) {
    Shadow result;
    int64_t *sources;
    bind_leaves(claim, MARK_NOTHING);
    TRY(shadow_evaluate(&claim->tracer, out, &result));
    claim->result = result.value;
    finding->flaw = check_types(claim, &finding->message);
    if (finding->flaw != FLAW_NONE)
        return STATUS_OK;
    TRY(find_sources(claim, out, &sources));
    if (claim->instance->rule->modifies)
        finding->message = check_overwriting(claim, sources);
    else
        TRY(check_view(claim, out, sources, &finding->message));
    finding->flaw = finding->message ? FLAW_CLAIM : FLAW_NONE;
    return STATUS_OK;
}

// A sequence's elements carry no marks, so any claim about one would seem to hold.
static Status evaluate_tensor(Claim *claim, const Value *value, Shadow *shadow) {
    TRY(shadow_evaluate(&claim->tracer, value, shadow));
    if (shadow->value->sequence)
        return fail(claim->tracer.builder->error, STATUS_UNSUPPORTED,
                    "a claim about a sequence cannot be checked");
    return STATUS_OK;
}

static Status judge_outputs(Claim *claim, Finding *finding) {
    Shadow shadow;
    bind_leaves(claim, MARK_NOTHING);
    for (int i = 0; i < claim->match->outs.count; i++)
        TRY(evaluate_tensor(claim, claim->match->outs.items[i], &shadow));
    if (claim->match->fault)
        return STATUS_OK;
    for (int i = 0; i < claim->targets.count; i++) {
        TRY(evaluate_tensor(claim, claim->targets.items[i], &shadow));
        claim->contents[i] = shadow.value;
        claim->total += shadow.value->count;
    }
    ValueList targets = claim->targets;
    const Tensor **contents = claim->contents;
    for (int i = 0; i < claim->match->outs.count && finding->flaw == FLAW_NONE; i++) {
        // Each result is written over the target in its place. Any others get new storage.
        if (claim->instance->rule->modifies) {
            if (i == targets.count)
                break;
            claim->targets = (ValueList){targets.items + i, 1};
            claim->contents = contents + i;
            claim->total = contents[i]->count;
        }
        finding->output = i;
        TRY(judge_output(claim, claim->match->outs.items[i], finding));
    }
    return STATUS_OK;
}

Status judge_claim(Subject *subject, const Instance *instance, const Match *match,
                   const Tensor *const *data, Finding *finding) {
    Builder *builder = instance->builder;
    Claim claim = {instance, match, data, tracer_new(builder, SHADOW_MARKS),
                   .targets = match->replacement};
    claim.contents = NEW_ARRAY(builder->arena, const Tensor *, claim.targets.count + 1);
    Status status = judge_outputs(&claim, finding);
    subject->effort.work += claim.tracer.work;
    return status;
}

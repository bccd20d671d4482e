// Compiles *[P for x in xs], a run whose operands all match one pattern. The names after `for` are
// bound anew for each operand, and every other name of P means the same for all.
#include "language/compiler/patterns.h"

// The names of the items, and of the lists that gather them.
typedef struct EachNames {
    Syntax *const *items, *const *lists;
    int count;
} EachNames;

// The count is 0 unless the comprehension has the form of a run.
static EachNames read_each_names(Compiler *compiler, const Syntax *each) {
    const Syntax *source = each->args.items[0];
    EachNames names = {.lists = each->args.items, .count = 1};
    if (is_zipped(compiler, each)) {
        names = (EachNames){each->target->args.items, source->args.items, source->args.count};
    } else {
        Syntax item = {.kind = EXPR_VARIABLE, .name = each->name, .span = each->name_span};
        names.items = COPY_ARRAY(compiler->arena, Syntax *,
                                 &(Syntax *){COPY_ARRAY(compiler->arena, Syntax, &item, 1)}, 1);
    }
    bool fits = each->args.count == 2 && (!each->target || names.lists != each->args.items);
    for (int i = 0; i < names.count; i++)
        fits &= names.items[i]->kind == EXPR_VARIABLE && names.lists[i]->kind == EXPR_VARIABLE;
    names.count = fits ? names.count : 0;
    return names;
}

static int find_item_name(EachNames names, const char *name) {
    for (int i = 0; i < names.count; i++)
        if (string_equal(names.items[i]->name, name))
            return i;
    return -1;
}

// Takes the names that belong to one item out of the scope, which was `outer` before the item.
static void gather_names(PatternCompiler *patterns, EachNames names, const ScopedName *outer,
                         int first_slot, Gathering *gatherings, int *count) {
    Compiler *compiler = patterns->compiler;
    const ScopedName *inner = compiler->scope;
    compiler->scope = outer;
    for (; inner != outer; inner = inner->outer) {
        int index = find_item_name(names, inner->name);
        if (index < 0 && !strstr(inner->name, PER_ITEM_MARK ".")) {
            compiler_alias(compiler, inner->name, (Span){0}, inner->value);
        } else if (inner->value.expr.slot >= first_slot) {
            gatherings[*count] = (Gathering){inner->value.expr.slot, NO_SLOT};
            if (index >= 0)
                PUSH(compiler->arena, patterns->lists,
                     (GatheredList){names.lists[index], kinds_list(inner->value.kinds),
                                    &gatherings[*count].list});
            ++*count;
        }
    }
}

Pattern compile_each_run(PatternCompiler *patterns, const Syntax *each, const Syntax *as) {
    Compiler *compiler = patterns->compiler;
    EachNames names = read_each_names(compiler, each);
    if (names.count == 0)
        return reject_pattern(
            compiler, as ? as : each,
            "a run with a pattern is *[Relu(x) for x in xs], or has 'for x, y in zip(xs, "
            "ys)'");
    if (patterns->in_each || ++patterns->each_runs > MAX_EACH_RUNS)
        return reject_pattern(compiler, as ? as : each,
                              "a pattern has at most three such runs, and none within another");
    for (int i = 0; i < names.count; i++)
        if (compiler_lookup(compiler, names.items[i]->name))
            compiler_error(compiler, names.items[i]->span, "'%s' already means something else",
                           names.items[i]->name);
    const ScopedName *outer = compiler->scope;
    int first_slot = compiler->slots.count, clause_count = patterns->clauses->count;
    patterns->in_each = true;
    Pattern item = compile_operand(patterns, each->args.items[1]);
    patterns->in_each = false;
    if (patterns->clauses->count > clause_count)
        compiler_error(compiler, each->span, "an operand cannot be left out within a run");
    for (int i = 0; i < names.count && !compiler->failed; i++)
        if (!compiler_lookup(compiler, names.items[i]->name))
            compiler_error(compiler, names.items[i]->span, "the run's pattern lacks '%s'",
                           names.items[i]->name);
    if (compiler->failed)
        return salvage_pattern(compiler, as ? as : each);

    int most = 1;
    for (const ScopedName *name = compiler->scope; name != outer; name = name->outer)
        most++;
    Gathering *gatherings = NEW_ARRAY(compiler->arena, Gathering, most);
    Pattern run = new_pattern(compiler, PATTERN_EACH, each->span);
    gather_names(patterns, names, outer, first_slot, gatherings, &run.gathering_count);
    if (as) {
        int *slot = item.slot == NO_SLOT ? &item.slot : &item.alias;
        if (*slot != NO_SLOT)
            compiler_error(compiler, as->name_span, "each item has two names already");
        *slot = hidden_slot(compiler, as->span);
        gatherings[run.gathering_count] = (Gathering){*slot, NO_SLOT};
        PUSH(compiler->arena, patterns->lists,
             (GatheredList){as, KINDS_LIST(KIND_TENSOR), &gatherings[run.gathering_count++].list});
    }
    run.gatherings = gatherings;
    run.operands = COPY_ARRAY(compiler->arena, Pattern, &item, 1);
    run.operand_count = 1;
    return run;
}

void name_gathered_list(Compiler *compiler, GatheredList list) {
    if (compiler_lookup(compiler, list.name->name))
        compiler_error(compiler, list.name->name_span,
                       "'%s' gathers the items of a run, so the pattern cannot name it again",
                       list.name->name);
    else
        *list.slot = bind_in_pattern(compiler, list.name, (Typed){.kinds = list.kinds});
}

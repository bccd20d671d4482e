// Gives each phase its place on one scale, on which higher runs earlier.
//
// The built-in phases lie PHASE_STEP apart. A declared one lies a quarter of its neighbour's step
// from that neighbour. However many are declared around one another, they therefore stay within a
// third of a step, and never pass the next phase. A place depends on nothing but the declarations
// that lead to it, so rules that were compiled apart agree.
#include "language/compiler/compiler.h"

static const char *const BUILT_IN_PHASES[] = {"early", "main", "move", "absorb", "merge", "late"};
enum { MAIN_PHASE = 1 };

static int built_in_phase(const char *name) {
    for (int i = 0; i < COUNT_OF(BUILT_IN_PHASES); i++)
        if (string_equal(name, BUILT_IN_PHASES[i]))
            return i;
    return -1;
}

PhasePlace compile_phase_name(Compiler *compiler, const Syntax *syntax) {
    if (syntax->kind != EXPR_VARIABLE) {
        compiler_error(compiler, syntax->span, "a phase is given by its name, as in phase=late");
        return (PhasePlace){0};
    }
    int built_in = built_in_phase(syntax->name);
    if (built_in >= 0)
        return (PhasePlace){(MAIN_PHASE - built_in) * PHASE_STEP, PHASE_STEP};
    Entry *declared = map_get(&compiler->unit->phases, syntax->name);
    if (declared)
        return unit_use_def(compiler, declared, syntax->span) ? declared->phase : (PhasePlace){0};
    Text known = {.arena = compiler->arena};
    for (int i = 0; i < COUNT_OF(BUILT_IN_PHASES); i++)
        text_format(&known, "%s%s", i ? ", " : "", BUILT_IN_PHASES[i]);
    compiler_error(compiler, syntax->span,
                   "unknown phase '%s'; use one of %s, or declare 'phase %s after main'",
                   syntax->name, text_string(&known), syntax->name);
    return (PhasePlace){0};
}

bool compile_phase_item(Unit *unit, Entry *entry) {
    Compiler compiler = compiler_for(unit, entry);
    const Item *item = entry->item;
    const Syntax *side = item->body->args.items[0];
    bool is_before = string_equal(side->name, "before");
    if (built_in_phase(item->name) >= 0)
        compiler_error(&compiler, item->name_span, "the phase '%s' is built in", item->name);
    if (!is_before && !string_equal(side->name, "after"))
        compiler_error(&compiler, side->span, "expected 'before' or 'after', not '%s'", side->name);
    PhasePlace neighbour = compile_phase_name(&compiler, item->body->args.items[1]);
    int64_t step = neighbour.step / 4;
    if (!compiler.failed && step == 0)
        compiler_error(&compiler, item->name_span,
                       "too many phases are declared through one another");
    entry->phase = (PhasePlace){neighbour.place + (is_before ? step : -step), step};
    return !compiler.failed;
}

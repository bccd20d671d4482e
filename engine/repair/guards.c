// A guard is usually a new `where` clause. It may also speak of what the pattern leaves unnamed: an
// inner node, which then gets an `as`, or a parameter under `**`, which gets a keyword. Leaving an
// op out of a `for` counts as a guard too.
#include "repair/guards.h"

#include "grammar/rules_parser.h"

enum { MAX_VARIABLES = 40, MAX_TENSORS = 8, MAX_GUARDS = 3000, MAX_SMALL_COUNT = 4 };

typedef struct Nameable {
    const char *name;
    uint32_t bound_at; // The end of its `let`, or 0.
    Span call;         // If it has no name yet, the call that it belongs to.
    const char *param; // Then the parameter, or NULL for the call's result.
    Datum value;       // In the match that is bound.
} Nameable;

typedef enum Aspect { ASPECT_ITSELF, ASPECT_DTYPE, ASPECT_VALUES } Aspect;

// What fills a hole.
typedef struct Filling {
    const char *text;
    Sort sort;
    Nameable *variable; // NULL for a constant.
    Aspect aspect;
    Datum value;
} Filling;

typedef struct FilledForm {
    const Form *form; // NULL if it leaves out an op.
    const Filling *terms[MAX_HOLES];
    const Syntax *loop, *member;
    const char *text; // The condition, or else the case's label.
    int length;
} FilledForm;

struct Guards {
    Arena *arena;
    const Forms *forms;
    const Edition *edition;
    NameList taken;
    const char *item; // For comprehensions.
    VEC(Nameable *) variables;
    int tensor_count;
    VEC(Filling) terms;
    VEC(FilledForm) candidates;

    Builder *builder;
    const Match *match;
    Datum *slots;
};

static uint32_t end_of(Span span) {
    return span.offset + span.length;
}

static bool same_span(Span a, Span b) {
    return a.offset == b.offset && a.length == b.length;
}

static bool is_called_constant(const Guards *guards, const char *name) {
    return strstr(guards->edition->source.text, arena_format(guards->arena, "const(%s)", name));
}

// ---- What can fill a hole

static void add_constant(Guards *guards, Sort sort, Datum value) {
    Text text = {.arena = guards->arena};
    text_add_datum(&text, value);
    for (int i = 0; i < guards->terms.count; i++)
        if (guards->terms.items[i].sort == sort &&
            string_equal(guards->terms.items[i].text, text.data))
            return;
    PUSH(guards->arena, guards->terms, (Filling){text.data, sort, .value = value});
}

static void add_constants(Guards *guards) {
    for (int number = -1; number <= 2; number++)
        add_constant(guards, SORT_SMALL_NUMBER, datum_int(number));
    add_constant(guards, SORT_SMALL_NUMBER, datum_float(0.5));
    for (int count = 0; count <= MAX_SMALL_COUNT; count++)
        add_constant(guards, SORT_SMALL_COUNT, datum_int(count));
    for (int dtype = 0; dtype < DTYPE_LIMIT; dtype++)
        if (dtype_in((DType)dtype, DTYPES_NUMBER | DTYPES(BOOL)))
            add_constant(guards, SORT_DTYPE_NAME, (Datum){DATUM_DTYPE, .dtype = (DType)dtype});
}

static void add_term(Guards *guards, Nameable *variable, Sort sort, Aspect aspect) {
    static const char *const functions[] = {[ASPECT_DTYPE] = "dtype", [ASPECT_VALUES] = "values"};
    const char *text = aspect == ASPECT_ITSELF ? variable->name
                                               : arena_format(guards->arena, "%s(%s)",
                                                              functions[aspect], variable->name);
    PUSH(guards->arena, guards->terms, (Filling){text, sort, variable, .aspect = aspect});
}

static bool is_known(const Guards *guards, const Nameable *variable) {
    for (int i = 0; i < guards->variables.count; i++) {
        const Nameable *other = guards->variables.items[i];
        if (variable->call.length ? same_span(other->call, variable->call) &&
                                        string_equal(other->param ? other->param : "",
                                                     variable->param ? variable->param : "")
                                  : string_equal(other->name, variable->name))
            return true;
    }
    return false;
}

// The compiler makes up names too, as for the variables of a named pattern.
static void add_variable(Guards *guards, Nameable variable, Sort sort, bool has_values) {
    bool is_readable =
        variable.call.length || sort == SORT_OUT ||
        (edition_has_word(guards->edition, variable.name) && !string_equal(variable.name, "_"));
    if (!sort || !is_readable || is_known(guards, &variable) ||
        guards->variables.count == MAX_VARIABLES ||
        (sort == SORT_TENSOR && guards->tensor_count++ >= MAX_TENSORS))
        return;
    if (variable.call.length)
        variable.name =
            edition_fresh_name(guards->arena, guards->edition, variable.name, &guards->taken);
    Nameable *kept = COPY_ARRAY(guards->arena, Nameable, &variable, 1);
    PUSH(guards->arena, guards->variables, kept);
    add_term(guards, kept, sort, ASPECT_ITSELF);
    if (sort & (SORT_TENSOR | SORT_OUT) && !variable.call.length)
        add_term(guards, kept, SORT_DTYPE, ASPECT_DTYPE);
    if (has_values)
        add_term(guards, kept, SORT_VALUES, ASPECT_VALUES);
}

static Sort sort_of_param(const ParamSpec *spec) {
    static const Sort sorts[] = {
        [PARAM_INT] = SORT_INT,       [PARAM_FLOAT] = SORT_FLOAT, [PARAM_STRING] = SORT_STRING,
        [PARAM_DTYPE] = SORT_DTYPE,   [PARAM_INTS] = SORT_INTS,   [PARAM_FLOATS] = SORT_VALUES,
        [PARAM_ELEMENT] = SORT_FLOAT, [PARAM_TENSOR] = 0};
    return sorts[spec->kind];
}

static Sort sort_of_value(Datum value) {
    DatumKind kind = value.kind == DATUM_LIST && value.count ? value.items[0].kind : value.kind;
    if (value.kind == DATUM_LIST)
        return kind == DATUM_INT || !value.count ? SORT_INTS
               : kind == DATUM_FLOAT             ? SORT_VALUES
                                                 : 0;
    return kind == DATUM_INT     ? SORT_INT
           : kind == DATUM_FLOAT ? SORT_FLOAT
           : kind == DATUM_DTYPE ? SORT_DTYPE
                                 : 0;
}

// Where a call's `**` is, or 0. Those of its operands come before its own.
static uint32_t find_rest(const Guards *guards, Span call) {
    uint32_t found = 0;
    for (Token token = {.span = {call.offset, 0}}; end_of(token.span) < end_of(call);) {
        token = syntax_next_token(&guards->edition->source, end_of(token.span));
        found = token.kind == TOKEN_STAR_STAR ? token.span.offset : found;
    }
    return found;
}

static void add_pattern(Guards *guards, const RuleCase *rule_case, const Pattern *pattern,
                        const Pattern *parent);

static void add_params(Guards *guards, const RuleCase *rule_case, const Pattern *call) {
    for (int i = 0; i < call->op->param_count; i++) {
        const ParamPattern *param = &call->params[i];
        const ParamSpec *spec = &call->op->params[i];
        if (param->kind == PARAM_PATTERN_TENSOR)
            add_pattern(guards, rule_case, param->tensor, call);
        else if (param->kind == PARAM_PATTERN_BIND && param->slot != NO_SLOT)
            add_variable(guards, (Nameable){.name = rule_case->slot_names[param->slot]},
                         sort_of_param(spec), false);
        else if (param->kind == PARAM_PATTERN_REST && find_rest(guards, call->span))
            add_variable(guards, (Nameable){spec->name, 0, call->span, .param = spec->name},
                         sort_of_param(spec), false);
        else
            continue;
        for (const char *const *choice = spec->choices; choice && *choice; choice++)
            add_constant(guards, SORT_CHOICE, (Datum){DATUM_STRING, .string = *choice});
        if (spec->fallback.kind == ATTR_STRING)
            add_constant(guards, SORT_CHOICE,
                         (Datum){DATUM_STRING, .string = spec->fallback.string});
    }
}

// A guard may ask that a factor or a weight be constant, but not the data.
static bool may_be_constant(const Guards *guards, const RuleCase *rule_case, const Pattern *leaf,
                            const Pattern *call) {
    return leaf->kind == PATTERN_ANY &&
           (is_called_constant(guards, rule_case->slot_names[leaf->slot]) ||
            (call && !(call->op->flags & OP_GRADIENT) &&
             (leaf != call->operands || call->op->flags & OP_COMMUTATIVE)));
}

// All that a named pattern has put in a rule has the span of its call.
static void add_pattern(Guards *guards, const RuleCase *rule_case, const Pattern *pattern,
                        const Pattern *parent) {
    bool is_tensor = pattern->kind <= PATTERN_CALL;
    for (int i = 0; i < pattern->operand_count && pattern->op; i++)
        add_pattern(guards, rule_case, &pattern->operands[i], pattern);
    if (pattern->slot != NO_SLOT)
        add_variable(guards, (Nameable){.name = rule_case->slot_names[pattern->slot]},
                     is_tensor ? SORT_TENSOR : SORT_TENSORS,
                     may_be_constant(guards, rule_case, pattern, parent));
    else if (pattern->kind == PATTERN_CALL && parent && !pattern->output &&
             !same_span(pattern->span, parent->span))
        add_variable(guards, (Nameable){"y", .call = pattern->span}, SORT_TENSOR, false);
    for (int i = 0; pattern->kind == PATTERN_EACH && i < pattern->gathering_count; i++)
        if (pattern->gatherings[i].list != NO_SLOT)
            add_variable(guards,
                         (Nameable){.name = rule_case->slot_names[pattern->gatherings[i].list]},
                         SORT_TENSORS, false);
    if (pattern->op)
        add_params(guards, rule_case, pattern);
}

static Datum value_named(const Match *match, const char *name) {
    if (string_equal(name, "out"))
        return datum_tensor(match->outs.items[0]);
    for (int slot = 0; slot < match->rule_case->slot_count; slot++)
        if (string_equal(match->rule_case->slot_names[slot], name))
            return match->slots[slot];
    return (Datum){0};
}

static void add_lets(Guards *guards, const Match *sample) {
    const Expr *body = rule_body(sample->rule_case);
    for (int i = 0; i < body->arg_count; i++) {
        const Expr *clause = &body->args[i];
        if (clause->kind != EXPR_LET)
            continue;
        add_variable(guards,
                     (Nameable){sample->rule_case->slot_names[clause->slot],
                                .bound_at = end_of(clause->span)},
                     sort_of_value(sample->slots[clause->slot]), false);
    }
}

// ---- Candidates

static bool is_pinning(const FilledForm *candidate) {
    const Nameable *variable = candidate->form ? candidate->terms[0]->variable : NULL;
    return variable && variable->param && candidate->form->hole_count == 2 &&
           !candidate->terms[1]->variable && string_starts_with(candidate->form->text + 1, " == ");
}

// A guard reads best if it speaks of few things, and the pattern names them.
static void add_candidate(Guards *guards, FilledForm candidate) {
    enum { WORDS_OF_CALL = 3, WORDS_OF_VARIABLE = 4, WORDS_OF_DETOUR = 4 };
    const char *fillings[MAX_HOLES];
    candidate.length = candidate.form->word_count;
    for (int i = 0; i < candidate.form->hole_count; i++) {
        const Filling *term = candidate.terms[i];
        fillings[i] = term->text;
        candidate.length += term->aspect == ASPECT_ITSELF ? 0 : WORDS_OF_CALL;
        candidate.length += term->variable ? WORDS_OF_VARIABLE : 0;
        if (term->variable && (term->variable->call.length || term->variable->bound_at) &&
            !is_pinning(&candidate))
            candidate.length += WORDS_OF_DETOUR;
    }
    candidate.text = form_fill(guards->arena, candidate.form, fillings, guards->item);
    PUSH(guards->arena, guards->candidates, candidate);
}

static void fill_holes(Guards *guards, FilledForm candidate, int hole) {
    if (hole == candidate.form->hole_count) {
        add_candidate(guards, candidate);
        return;
    }
    for (int i = 0; i < guards->terms.count && guards->candidates.count < MAX_GUARDS; i++) {
        const Filling *term = candidate.terms[hole] = &guards->terms.items[i];
        bool fits = term->sort & candidate.form->holes[hole].sorts;
        for (int k = 0; k < hole; k++)
            fits &= candidate.terms[k] != term &&
                    (candidate.terms[k]->sort | term->sort) != (SORT_INTS | SORT_VALUES);
        // To ask for one value of what need not even be constant would leave almost nothing.
        if (fits && term->aspect == ASPECT_VALUES && strstr(candidate.form->text, "=="))
            fits = is_called_constant(guards, term->variable->name);
        if (fits)
            fill_holes(guards, candidate, hole + 1);
    }
}

static void add_loops(Guards *guards) {
    const Syntax *loops = guards->edition->item.loops;
    for (int i = 0; loops && i < loops->args.count; i++) {
        const Syntax *loop = loops->args.items[i], *list = loop->args.items[0];
        for (int k = 0; !loop->target && list->kind == EXPR_LIST && k < list->args.count; k++)
            if (list->args.items[k]->kind == EXPR_VARIABLE)
                PUSH(guards->arena, guards->candidates,
                     (FilledForm){.loop = list,
                                  .member = list->args.items[k],
                                  .text = arena_format(guards->arena, "%s = %s", loop->name,
                                                       list->args.items[k]->name)});
    }
}

Guards *guards_new(Arena *arena, const Forms *forms, const Edition *edition, const Match *sample) {
    Guards *guards = NEW(arena, Guards);
    *guards = (Guards){arena, forms, edition, .slots = NEW_ARRAY(arena, Datum, forms->slot_count)};
    guards->item = edition_fresh_name(arena, edition, edition_has_word(edition, "v") ? "item" : "v",
                                      &guards->taken);
    const Rule *rule = edition->rule;
    for (int i = 0; i < rule->case_count; i++)
        for (int k = 0; k < rule->cases[i].root_count; k++)
            add_pattern(guards, &rule->cases[i], &rule->cases[i].roots[k], NULL);
    if (!rule->cases->list_result)
        add_variable(guards, (Nameable){.name = "out"}, SORT_OUT, false);
    add_lets(guards, sample);
    add_constants(guards);
    add_loops(guards);
    // The forms with few holes come first, in case there is no room for all.
    for (int holes = 1; holes <= MAX_HOLES; holes++)
        for (int i = 0; i < forms->count; i++)
            if (forms->items[i].hole_count == holes)
                fill_holes(guards, (FilledForm){.form = &forms->items[i]}, 0);
    return guards;
}

int guards_count(const Guards *guards) {
    return guards->candidates.count;
}

int guard_length(const Guards *guards, int number) {
    return guards->candidates.items[number].length;
}

bool guard_is_about_numbers(const Guards *guards, int number) {
    const Form *form = guards->candidates.items[number].form;
    for (int i = 0; form && i < form->hole_count; i++)
        if (!(form->holes[i].sorts & (SORT_DTYPE | SORT_DTYPE_NAME)))
            return true;
    return false;
}

// ---- Evaluating

static Datum value_of_variable(const Guards *guards, const Nameable *variable) {
    const Match *match = guards->match;
    if (!variable->call.length)
        return value_named(match, variable->name);
    for (int i = 0; i < match->node_count; i++) {
        const Node *node = match->nodes[i];
        if (!same_span(match->calls[i]->span, variable->call))
            continue;
        if (!variable->param)
            return datum_tensor(node->outputs[0]);
        int index = op_param_index(node->op, variable->param);
        return index < 0 ? (Datum){0} : datum_of_attr(guards->builder, node->params[index]);
    }
    return (Datum){0};
}

static Datum aspect_of(Arena *arena, Datum value, Aspect aspect) {
    if (aspect == ASPECT_ITSELF || value.kind != DATUM_TENSOR)
        return aspect == ASPECT_ITSELF ? value : (Datum){0};
    if (aspect == ASPECT_DTYPE)
        return (Datum){DATUM_DTYPE, .dtype = value.tensor->type.dtype};
    const Tensor *tensor = value.tensor->constant;
    if (!tensor || tensor->sequence)
        return (Datum){0};
    Datum *items = NEW_ARRAY(arena, Datum, tensor->count);
    for (int64_t i = 0; i < tensor->count; i++)
        items[i] = dtype_is_float(tensor->dtype) ? datum_float(tensor_float(tensor, i))
                                                 : datum_int(tensor_int(tensor, i));
    return datum_list((int)tensor->count, items);
}

void guards_bind(Guards *guards, Builder *builder, const Match *match) {
    guards->builder = builder;
    guards->match = match;
    for (int i = 0; i < guards->variables.count; i++)
        guards->variables.items[i]->value = value_of_variable(guards, guards->variables.items[i]);
    for (int i = 0; i < guards->terms.count; i++) {
        Filling *term = &guards->terms.items[i];
        if (term->variable)
            term->value = aspect_of(builder->arena, term->variable->value, term->aspect);
    }
}

static bool has_choice(const char *label, const char *choice) {
    for (const char *at = label; at && (at = strstr(at, choice)); at++)
        if ((at == label || at[-1] == ' ') && strchr(",", at[strlen(choice)]))
            return true;
    return false;
}

bool guard_holds(const Guards *guards, int number) {
    const FilledForm *candidate = &guards->candidates.items[number];
    if (!candidate->form)
        return !has_choice(guards->match->rule_case->label, candidate->text);
    for (int i = 0; i < candidate->form->hole_count; i++) {
        if (candidate->terms[i]->value.kind == DATUM_UNBOUND)
            return false;
        guards->slots[candidate->form->holes[i].slot] = candidate->terms[i]->value;
    }
    ArenaMark mark = arena_mark(guards->builder->arena);
    Datum truth;
    Outcome outcome = interpret(&(Interpreter){guards->builder, .slots = guards->slots},
                                candidate->form->condition, &truth);
    arena_rewind(guards->builder->arena, mark);
    // Otherwise any guard on a size would seem to repair a flaw, by giving up symbolic sizes.
    return outcome == OUTCOME_UNDECIDED ||
           (outcome == OUTCOME_VALUE && truth.kind == DATUM_BOOL && truth.boolean);
}

// ---- Applying

typedef struct Amendment {
    const Guards *guards;
    EditVec edits;
    Table done; // The variables that have been named, the terms made constant, the lists shortened.
    Text condition, *summary;
    uint32_t after;
} Amendment;

static void note_change(Amendment *amendment, const char *verb, const char *what) {
    text_format(amendment->summary, "%s%s `%s`", amendment->summary->length ? ", " : "", verb,
                what);
}

static void insert(Amendment *amendment, uint32_t offset, const char *text) {
    PUSH(amendment->guards->arena, amendment->edits, (Edit){{offset, 0}, text});
}

// A whole argument needs no brackets around its `as`.
static void name_variable(Amendment *amendment, const Nameable *variable, const char *value) {
    const Guards *guards = amendment->guards;
    const Source *source = &guards->edition->source;
    if (variable->param) {
        insert(amendment, find_rest(guards, variable->call),
               arena_format(guards->arena, "%s=%s, ", variable->param, value));
        return;
    }
    uint32_t before = variable->call.offset;
    while (strchr(" \n", source->text[before - 1]))
        before--;
    int after = syntax_next_token(source, end_of(variable->call)).kind;
    bool stands_alone = strchr("(,", source->text[before - 1]) &&
                        (after == TOKEN_COMMA || after == TOKEN_CLOSE_PAREN);
    insert(amendment, variable->call.offset, stands_alone ? "" : "(");
    insert(amendment, end_of(variable->call),
           arena_format(guards->arena, " as %s%s", value, stands_alone ? "" : ")"));
}

static void add_conjunct(Amendment *amendment, const char *text, bool alone) {
    bool is_loose = !alone && strstr(text, " or ");
    text_format(&amendment->condition, "%s%s%s%s", amendment->condition.length ? " and " : "where ",
                is_loose ? "(" : "", text, is_loose ? ")" : "");
}

static void add_condition(Amendment *amendment, const FilledForm *candidate, bool alone) {
    const Guards *guards = amendment->guards;
    for (int i = 0; i < candidate->form->hole_count; i++) {
        const Filling *term = candidate->terms[i];
        const Nameable *variable = term->variable;
        if (!variable)
            continue;
        amendment->after =
            variable->bound_at > amendment->after ? variable->bound_at : amendment->after;
        if (variable->call.length && pointer_set_add(&amendment->done, variable))
            name_variable(amendment, variable, variable->name);
        if (term->aspect == ASPECT_VALUES && !is_called_constant(guards, variable->name) &&
            pointer_set_add(&amendment->done, term))
            add_conjunct(amendment, arena_format(guards->arena, "const(%s)", variable->name), true);
    }
    add_conjunct(amendment, candidate->text, alone);
}

static void shorten_loop(Amendment *amendment, Conjunction chosen, const Syntax *loop) {
    const Guards *guards = amendment->guards;
    Text list = {.arena = guards->arena};
    for (int i = 0; i < loop->args.count; i++) {
        const Syntax *member = loop->args.items[i];
        bool stays = true;
        for (int k = 0; k < chosen.count; k++)
            stays &= guards->candidates.items[chosen.items[k]].member != member;
        if (stays)
            text_format(&list, "%s%.*s", list.length ? ", " : "", (int)member->span.length,
                        guards->edition->source.text + member->span.offset);
        else
            note_change(amendment, "leave out", member->name);
    }
    PUSH(guards->arena, amendment->edits,
         (Edit){loop->span, arena_format(guards->arena, "[%s]", text_string(&list))});
}

const char *guards_apply(const Guards *guards, Conjunction chosen, Text *summary) {
    Arena *arena = guards->arena;
    Amendment amendment = {guards, .done = {.arena = arena}, .condition = {.arena = arena},
                           summary};
    for (int i = 0; i < chosen.count; i++) {
        const FilledForm *candidate = &guards->candidates.items[chosen.items[i]];
        if (is_pinning(candidate)) {
            const Nameable *variable = candidate->terms[0]->variable;
            name_variable(&amendment, variable, candidate->terms[1]->text);
            note_change(&amendment, "match only",
                        arena_format(arena, "%s=%s", variable->param, candidate->terms[1]->text));
        } else if (candidate->form) {
            add_condition(&amendment, candidate, chosen.count == 1);
        } else if (pointer_set_add(&amendment.done, candidate->loop)) {
            shorten_loop(&amendment, chosen, candidate->loop);
        }
    }
    if (amendment.condition.length) {
        note_change(&amendment, "add", amendment.condition.data);
        Edit clause =
            edition_add_clause(arena, guards->edition, amendment.after, amendment.condition.data);
        PUSH(arena, amendment.edits, clause);
    }
    return edition_apply(arena, guards->edition, amendment.edits);
}

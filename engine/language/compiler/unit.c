// The files that are compiled together, and which item each name means in each of them.
//
// A `def` is looked for in the file itself, then in the library, then in the unit's other files, so
// a file means the same whatever is compiled beside it. The exception is a copy of a library file:
// it stands in for the built-in one, so that an edited library is checked as it now is.
#include <limits.h>
#include <stdlib.h>

#include "language/compiler/compiler.h"

// ---- Compiling on demand

static void compile_entry(Unit *unit, Entry *entry) {
    static bool (*const compilers[ITEM_KIND_COUNT])(Unit *, Entry *) = {
        [ITEM_RULE] = compile_rule_item,      [ITEM_INPLACE] = compile_rule_item,
        [ITEM_OP] = compile_op_item,          [ITEM_DEF] = check_def,
        [ITEM_PATTERN] = check_named_pattern, [ITEM_LET] = check_file_constant,
        [ITEM_PHASE] = compile_phase_item,    [ITEM_TEST] = compile_test_item,
        [ITEM_ACCEPT] = compile_rule_item};
    if (entry->progress != PROGRESS_NONE)
        return;
    entry->progress = PROGRESS_STARTED;
    bool sound = entry->item->body && compilers[entry->item->kind](unit, entry);
    entry->progress = sound ? PROGRESS_DONE : PROGRESS_FAILED;
}

static bool use_entry(Compiler *compiler, Entry *entry, Span span) {
    const char *name = entry->item->name, *user = compiler->entry->item->name;
    if (entry == compiler->entry)
        compiler_error(compiler, span, "'%s' cannot be defined through itself", name);
    else if (entry->progress == PROGRESS_STARTED)
        compiler_error(compiler, span, "'%s' and '%s' are defined through each other", user, name);
    compile_entry(compiler->unit, entry);
    if (entry->progress != PROGRESS_DONE)
        compiler_give_up(compiler);
    return entry->progress == PROGRESS_DONE;
}

static const Op *existing_op(const Compiler *compiler, const char *name) {
    return code_op_named(compiler->unit->library->ops, name,
                         compiler->entry->item->kind == ITEM_ACCEPT);
}

bool unit_has_op(const Compiler *compiler, const char *name) {
    return map_get(&compiler->unit->ops, name) || existing_op(compiler, name);
}

const Op *unit_use_op(Compiler *compiler, const char *name, Span span) {
    Entry *entry = map_get(&compiler->unit->ops, name);
    const Op *existing = existing_op(compiler, name);
    bool from_library = compiler->inside->file->origin != ORIGIN_USER;
    // A user's op that hides the library's does so only for users, and one in C cannot be hidden.
    if (!entry || (existing && from_library && entry->file->origin == ORIGIN_USER) ||
        (existing && !existing->definition))
        return existing;
    return use_entry(compiler, entry, span) ? entry->op : NULL;
}

Entry *unit_find_def_from(const Unit *unit, const File *file, const char *name) {
    Entry *def = map_get(&file->defs, name), *shipped = map_get(&unit->library_defs, name);
    // A pattern that the library gains must not change what the user's files mean.
    bool yields = shipped && shipped->item->kind == ITEM_PATTERN && file->origin == ORIGIN_USER;
    def = def || yields ? def : shipped;
    def = def ? def : map_get(&unit->user_defs, name);
    def = def || map_get(&unit->ops, name) ? def : shipped;
    // A user's file may have a library file's path by chance.
    return def ? def : map_get(&unit->replaced_defs, name);
}

Entry *unit_find_def(const Compiler *compiler, const char *name) {
    return unit_find_def_from(compiler->unit, compiler->inside->file, name);
}

bool unit_use_def(Compiler *compiler, Entry *def, Span span) {
    for (const Entry *other = def->namesake; other; other = other->namesake) {
        if (def->file == compiler->inside->file || other->item->hash == def->item->hash)
            continue;
        compiler_error(compiler, span, "'%s' could be the def at %s:%d or the one at %s:%d",
                       def->item->name, def->file->source->path, def->item->line,
                       other->file->source->path, other->item->line);
        return false;
    }
    return use_entry(compiler, def, span);
}

static void offer_items(const Unit *unit, ItemKind kind, Suggestion *suggestion) {
    for (int i = 0; i < unit->files.count; i++) {
        const File *file = unit->files.items[i];
        for (int j = 0; j < file->entry_count; j++)
            if (file->entries[j].item->kind == kind)
                suggestion_offer(suggestion, file->entries[j].item->name);
    }
}

void unit_offer_ops(const Compiler *compiler, Suggestion *suggestion) {
    const OpTable *table = compiler->unit->library->ops;
    for (int i = 0; i < table->by_id.count; i++)
        if (table->by_id.items[i] && !(table->by_id.items[i]->flags & OP_HIDDEN))
            suggestion_offer(suggestion, table->by_id.items[i]->name);
    offer_items(compiler->unit, ITEM_OP, suggestion);
}

void unit_offer_defs(const Compiler *compiler, Suggestion *suggestion) {
    offer_items(compiler->unit, ITEM_DEF, suggestion);
    offer_items(compiler->unit, ITEM_PATTERN, suggestion);
}

// ---- Declaring

// Whether the name is new in the table. If not, that is an error.
static bool declare_as(Unit *unit, Table *table, const Entry *entry, const char *name) {
    void **slot = map_slot(table, name);
    const Entry *earlier = *slot;
    if (!earlier) {
        *slot = (void *)entry;
        return true;
    }
    report_error_at(unit->diagnostics, entry->file->source, entry->item->name_span,
                    "'%s' is already defined at %s:%d", name, earlier->file->source->path,
                    earlier->item->line);
    return false;
}

static bool declare_once(Unit *unit, Table *table, const Entry *entry) {
    return declare_as(unit, table, entry, entry->item->name);
}

void unit_declare_rule(Compiler *compiler, const char *name) {
    compiler->failed |= !declare_as(compiler->unit, &compiler->unit->rules, compiler->entry, name);
}

// So that each file can be compiled alone, several may declare one phase in the same words.
static void declare_phase(Unit *unit, const Entry *entry) {
    const Entry *earlier = map_get(&unit->phases, entry->item->name);
    if (!earlier || earlier->item->hash != entry->item->hash)
        declare_once(unit, &unit->phases, entry);
}

static void declare_def(Unit *unit, File *file, Entry *def) {
    if (!declare_once(unit, &file->defs, def))
        return;
    Table *shared = file->origin == ORIGIN_USER       ? &unit->user_defs
                    : file->origin == ORIGIN_REPLACED ? &unit->replaced_defs
                                                      : &unit->library_defs;
    void **slot = map_slot(shared, def->item->name);
    Entry *first = *slot;
    if (first) {
        def->namesake = first->namesake;
        first->namesake = def;
    } else {
        *slot = def;
    }
}

static void declare(Unit *unit, File *file, Entry *entry) {
    const Item *item = entry->item;
    if (item->kind == ITEM_TEST || item->kind == ITEM_ACCEPT)
        return;
    if (item->kind == ITEM_RULE || item->kind == ITEM_INPLACE) {
        // One with a `for` may turn out to stand for items of other names.
        if (item->kind == ITEM_RULE || !item->body || !item->loops->args.count)
            declare_once(unit, &unit->rules, entry);
    } else if (item->kind == ITEM_PHASE) {
        declare_phase(unit, entry);
    } else if (builtin_named(item->name) != BUILTIN_COUNT || is_constant_name(item->name)) {
        report_error_at(unit->diagnostics, file->source, item->name_span,
                        "'%s' is built in; choose another name", item->name);
    } else if (item->kind == ITEM_LET) {
        declare_once(unit, &file->constants, entry);
    } else if (item->kind == ITEM_OP) {
        void **slot = map_slot(&unit->ops, item->name);
        entry->namesake = *slot;
        *slot = *slot ? *slot : entry;
    } else {
        declare_def(unit, file, entry);
    }
}

static File *parse_file(Unit *unit, const Source *source, Origin origin) {
    ItemVec items = syntax_parse(unit->arena, source, unit->diagnostics, origin >= ORIGIN_SHIPPED);
    File *file = NEW(unit->arena, File);
    *file = (File){.source = source,
                   .origin = origin,
                   .entries = NEW_ARRAY(unit->arena, Entry, items.count),
                   .entry_count = items.count,
                   .defs = {.arena = unit->arena},
                   .constants = {.arena = unit->arena}};
    for (int i = 0; i < items.count; i++)
        file->entries[i] = (Entry){.item = &items.items[i], .file = file};
    return file;
}

static void add_file(Unit *unit, const Source *source, Origin origin) {
    File *file = parse_file(unit, source, origin);
    PUSH(unit->arena, unit->files, file);
    for (int i = 0; i < file->entry_count; i++)
        declare(unit, file, &file->entries[i]);
}

const Entry *unit_helper(Unit *unit, const Source *source, const char *name) {
    if (!unit->helpers) {
        unit->helpers = parse_file(unit, source, ORIGIN_SHIPPED);
        for (int i = 0; i < unit->helpers->entry_count; i++)
            declare_once(unit, &unit->helpers->defs, &unit->helpers->entries[i]);
    }
    return map_get(&unit->helpers->defs, name);
}

// The shipped file that has the same path below `rules`, or -1.
static int find_original(const Library *library, const char *path) {
    char resolved[PATH_MAX];
    const char *absolute = realpath(path, resolved);
    int found = -1;
    for (int i = 0; i < library->shipped_source_count && found < 0; i++) {
        const char *below = strchr(library->shipped_sources[i].path, '/');
        if (below && string_ends_with(absolute ? absolute : path, below))
            found = i;
    }
    return found;
}

static void add_files(Unit *unit, const Source *sources, int count) {
    const Library *library = unit->library;
    bool *replaced = NEW_ARRAY(unit->arena, bool, library->shipped_source_count);
    for (int i = 0; i < count; i++) {
        int original = find_original(library, sources[i].path);
        add_file(unit, &sources[i], original >= 0 ? ORIGIN_EDITION : ORIGIN_USER);
        if (original >= 0)
            replaced[original] = true;
    }
    for (int i = 0; i < library->shipped_source_count; i++)
        add_file(unit, &library->shipped_sources[i],
                 replaced[i] ? ORIGIN_REPLACED : ORIGIN_SHIPPED);
}

bool unit_compile(const Library *library, Arena *arena, const Source *sources, int count,
                  Diagnostics *diagnostics, RuleVec *compiled) {
    // Files are parsed first and items are compiled on demand, so errors come in no useful order.
    DiagnosticLog log = {0};
    Diagnostics held = {.log = &log};
    Table empty = {.arena = arena};
    Unit unit = {.library = library,
                 .arena = arena,
                 .diagnostics = &held,
                 .ops = empty,
                 .rules = empty,
                 .phases = empty,
                 .warned_places = empty,
                 .library_defs = empty,
                 .user_defs = empty,
                 .replaced_defs = empty,
                 .spellings = empty};
    add_files(&unit, sources, count);
    for (int i = 0; i < count; i++)
        for (int j = 0; j < unit.files.items[i]->entry_count; j++)
            compile_entry(&unit, &unit.files.items[i]->entries[j]);
    *compiled = unit.compiled;
    report_in_order(diagnostics, &log);
    return held.errors == 0;
}

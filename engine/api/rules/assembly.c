// Stored items are loaded in two rounds, because some name ops that the files are about to define.
#include "api/rules/assembly.h"

#include <limits.h>
#include <stdlib.h>

const char *assembly_resolve(Arena *arena, const char *path) {
    char resolved[PATH_MAX];
    if (realpath(path, resolved))
        return arena_string(arena, resolved, strlen(resolved));
    if (path[0] == '/' || !realpath(".", resolved))
        return path;
    return arena_format(arena, "%s/%s", resolved, path + (string_starts_with(path, "./") ? 2 : 0));
}

bool assembly_covers(const char *word, const StoredItem *item) {
    if (string_equal(word, item->name))
        return true;
    size_t length = strlen(word);
    return word[0] == '/' && string_starts_with(item->path, word) &&
           (item->path[length] == '/' || !item->path[length]);
}

// A name such as /dev/fd/63 stands for another pipe each time, so nothing stored came from this
// one.
static void supersede(Task *task, Words *superseded, const char *resolved) {
    if (path_descriptor(resolved) < 0)
        PUSH(task->arena, *superseded, resolved);
}

// Files may be compiled more than once, but a pipe gives its text only once.
static Status add_file(Task *task, const char *path, SourceVec *files, Error *error) {
    char *bytes = NULL;
    size_t length = 0;
    if (file_is_stream(path))
        TRY(run_files_read_stream(task->files, task->arena, path, &bytes, &length, error));
    run_files_add(task->files, path, INPUT_RULES);
    PUSH(task->arena, *files, (RewriteSource){.name = path, .bytes = bytes, .length = length});
    return STATUS_OK;
}

RewriteStatus assembly_find_files(Task *task, SourceVec *files, Words *superseded) {
    const Words *paths = &task->options.rule_paths;
    Table seen = {.arena = task->arena};
    for (int i = 0; i < paths->count; i++) {
        Words found = {0};
        Error error;
        Status status = file_find(task->arena, paths->items[i], ".rules", &found, &error);
        if (status == STATUS_OK && !found.count)
            status = fail(&error, STATUS_INVALID, "the folder holds no .rules file");
        if (status != STATUS_OK)
            return task_fail(task, REWRITE_BAD_RULES, paths->items[i], &error);
        supersede(task, superseded, assembly_resolve(task->arena, paths->items[i]));
        for (int k = 0; k < found.count; k++) {
            const char *resolved = assembly_resolve(task->arena, found.items[k]);
            if (map_get(&seen, resolved))
                continue;
            *map_slot(&seen, resolved) = files;
            if (add_file(task, found.items[k], files, &error) != STATUS_OK)
                return task_fail(task, REWRITE_BAD_RULES, found.items[k], &error);
            supersede(task, superseded, resolved); // It may be a link out of its folder.
        }
    }
    for (int i = 0; i < task->options.rule_texts.count; i++) {
        RewriteSource text = task->options.rule_texts.items[i];
        PUSH(task->arena, *files, text);
        PUSH(task->arena, *superseded, assembly_resolve(task->arena, text.name));
    }
    return REWRITE_OK;
}

bool assembly_is_shipped(const Task *task, const Rule *rule) {
    for (int i = 0; !rule->shipped && i < task->shipped.count; i++) {
        const Rule *shipped = task->shipped.items[i];
        if (string_equal(shipped->hash, rule->hash) && string_equal(shipped->doc, rule->doc) &&
            string_equal(shipped->source, rule->source))
            return true;
    }
    return rule->shipped;
}

typedef struct Assembler {
    Task *task;
    Diagnostics *diagnostics;
    Assembly *assembly;
    VEC(ItemUpdate) loaded;
    StoredItemVec waiting, superseded_ops;
    Table new_rules, new_ops, kept_ops; // By name.
} Assembler;

static bool is_superseded(const Words *superseded, const StoredItem *item) {
    for (int i = 0; i < superseded->count; i++)
        if (assembly_covers(superseded->items[i], item))
            return true;
    return false;
}

static void load_first_round(Assembler *assembler, const Words *superseded) {
    Task *task = assembler->task;
    for (int i = 0; i < task->stored.count; i++) {
        StoredItem *item = &task->stored.items[i];
        const Rule *rule;
        Error error;
        if (is_superseded(superseded, item)) {
            if (item->is_op)
                PUSH(task->arena, assembler->superseded_ops, *item);
        } else if (library_load(assembler->assembly->library, item->code, item->length, &rule,
                                &error) == STATUS_OK) {
            PUSH(task->arena, assembler->loaded, (ItemUpdate){rule, *item});
            PUSH(task->arena, assembler->assembly->supplied, rule);
            if (item->is_op)
                *map_slot(&assembler->kept_ops, item->name) = item;
        } else {
            PUSH(task->arena, assembler->waiting, *item);
        }
    }
}

// Whether a superseded op is gone, or is no longer as it was stored.
static bool has_changed_op(const Assembler *assembler) {
    for (int i = 0; i < assembler->superseded_ops.count; i++) {
        const StoredItem *item = &assembler->superseded_ops.items[i];
        const Rule *successor = map_get(&assembler->new_ops, item->name);
        if (!successor || !string_equal(successor->hash, item->hash))
            return true;
    }
    return false;
}

static bool is_replaced(const Assembler *assembler, const StoredItem *item) {
    if (item->is_op)
        return map_get(&assembler->new_ops, item->name) &&
               !map_get(&assembler->kept_ops, item->name);
    return !item->is_accept && map_get(&assembler->new_rules, item->name);
}

// `rule` is what the item was loaded as, if it was. Where the program's ops have changed its hash
// or the name of an op, it is stored anew.
static void keep(Assembler *assembler, const StoredItem *item, const Rule *rule) {
    Assembly *assembly = assembler->assembly;
    bool outdated =
        rule && (assembly->library->renamed_ops.count || !string_equal(rule->hash, item->hash));
    assembly->outdated |= outdated;
    PUSH(assembler->task->arena, assembly->items, (ItemUpdate){outdated ? rule : NULL, *item});
}

// An item whose op has changed gets a new hash: it is a new version, and has no verdict yet.
static void load_second_round(Assembler *assembler) {
    Assembly *assembly = assembler->assembly;
    for (int i = 0; i < assembler->waiting.count; i++) {
        const StoredItem *item = &assembler->waiting.items[i];
        if (is_replaced(assembler, item))
            continue;
        const Rule *rule;
        Error error;
        if (library_load(assembly->library, item->code, item->length, &rule, &error) == STATUS_OK) {
            PUSH(assembler->task->arena, assembly->items, (ItemUpdate){rule, *item});
            PUSH(assembler->task->arena, assembly->supplied, rule);
            continue;
        }
        keep(assembler, item, NULL);
        report_warning(assembler->diagnostics, assembler->task->database,
                       "'%s' is left out: %s; compile %s again, or --forget it", item->name,
                       error.message, item->path);
        assembly->left_out += !item->is_op || assembler->task->options.mode == MODE_CHECK;
        assembly->stranded |= has_changed_op(assembler);
    }
}

static void list_items(Assembler *assembler) {
    Task *task = assembler->task;
    const RuleVec *compiled = &assembler->assembly->compiled;
    for (int i = 0; i < compiled->count; i++) {
        const Rule *rule = compiled->items[i];
        if (rule->kind != RULE_ACCEPT)
            *map_slot(rule->kind == RULE_OP ? &assembler->new_ops : &assembler->new_rules,
                      rule->name) = (void *)rule;
    }
    for (int i = 0; i < assembler->loaded.count; i++)
        if (!is_replaced(assembler, &assembler->loaded.items[i].item))
            keep(assembler, &assembler->loaded.items[i].item, assembler->loaded.items[i].rule);
    const char *file = "", *path = "";
    for (int i = 0; i < compiled->count; i++) {
        const Rule *rule = compiled->items[i];
        if (assembly_is_shipped(task, rule) ||
            (rule->kind == RULE_OP && map_get(&assembler->kept_ops, rule->name)))
            continue;
        if (!string_equal(file, rule->file))
            path = assembly_resolve(task->arena, file = rule->file);
        PUSH(task->arena, assembler->assembly->items, (ItemUpdate){rule, {.path = path}});
    }
}

static bool compile_files(Assembly *assembly, const SourceVec *files, Diagnostics *diagnostics) {
    Arena *arena = assembly->library->arena;
    Source *sources = NEW_ARRAY(arena, Source, files->count);
    bool sound = true;
    for (int i = 0; i < files->count; i++) {
        RewriteSource file = files->items[i];
        sound &= file.bytes ? source_from_bytes(arena, file.name, file.bytes, file.length, false,
                                                diagnostics, &sources[i])
                            : source_read(arena, file.name, diagnostics, &sources[i]);
    }
    assembly->sources = (SourceList){sources, files->count, files->count};
    return sound && library_compile(assembly->library, sources, files->count, diagnostics,
                                    &assembly->compiled);
}

bool assembly_build(Task *task, Library *library, const Words *superseded, const SourceVec *files,
                    Diagnostics *diagnostics, Assembly *assembly) {
    *assembly = (Assembly){.library = library};
    Assembler assembler = {task,
                           diagnostics,
                           assembly,
                           .new_rules = {.arena = task->arena},
                           .new_ops = {.arena = task->arena},
                           .kept_ops = {.arena = task->arena}};
    load_first_round(&assembler, superseded);
    if (files->count && !compile_files(assembly, files, diagnostics))
        return false;
    list_items(&assembler);
    load_second_round(&assembler);
    return true;
}

RewriteStatus assembly_load(Task *task, Assembly *assembly) {
    SourceVec files = {0};
    Words superseded = {0};
    PROCEED(assembly_find_files(task, &files, &superseded));
    if (!assembly_build(task, task->library, &superseded, &files, &task->diagnostics, assembly))
        return REWRITE_BAD_RULES;
    task->supplied = assembly->supplied;
    task->sources = assembly->sources;
    if (!assembly->left_out || task->options.mode == MODE_COMPILE)
        return REWRITE_OK;
    report_error(&task->diagnostics, task->database,
                 "%d of its rules cannot be read; --no-db goes without the database",
                 assembly->left_out);
    return REWRITE_BAD_DATABASE;
}

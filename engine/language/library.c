// Adding items to a library. Each goes in through its compact code, whether it was just compiled,
// stored or shipped, so there is one way in, and the loader has checked everything that runs.
#include "language/library.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>

#include "language/compiler/compiler.h"
#include "language/interpret.h"

Library *library_new(Arena *arena) {
    Library *library = NEW(arena, Library);
    *library = (Library){.arena = arena,
                         .ops = op_table_new(arena),
                         .by_name = {.arena = arena},
                         .renamed_ops = {.arena = arena}};
    return library;
}

static bool has_name(const void *rule, const void *name) {
    return string_equal(((const Rule *)rule)->name, name);
}

const Rule *library_find(const Library *library, const char *name) {
    return table_find(&library->by_name, hash_string(name), has_name, name);
}

// Whether its root is a user's op that hides the library's, and so occurs in no model.
static bool matches_hiding_op(const Rule *rule) {
    const Op *op = rule->cases->roots->op;
    return op->definition && op->flags & OP_INTERNAL &&
           !string_equal(op->name, op->definition->name);
}

static void add_rule(Library *library, Rule *rule) {
    uint64_t hash = hash_string(rule->name);
    const Rule *earlier = table_find(&library->by_name, hash, has_name, rule->name);
    // Models still need the library's rule for the library's op.
    if (earlier && earlier->shipped && matches_hiding_op(rule))
        return;
    if (earlier) {
        table_remove(&library->by_name, hash, earlier);
        for (int i = 0; i < library->rules.count; i++)
            if (library->rules.items[i] == earlier)
                library->rules.items[i] = rule;
    } else {
        PUSH(library->arena, library->rules, rule);
    }
    table_add(&library->by_name, hash, rule);
}

bool library_lets_take_over(const Op *op, const Op *other) {
    return !(op->flags & OP_SHIPPED) && other->flags & OP_SHIPPED && other->domain &&
           string_equal(other->domain, "com.microsoft");
}

static Status add_op(Library *library, Rule *rule, Error *error) {
    Op *op = (Op *)rule->op;
    const Op *other = op_named(library->ops, op->name);
    if (other && other->definition && string_equal(other->definition->hash, rule->hash)) {
        rule->op = other;
        return STATUS_OK;
    }
    // The op was stored before the program had one of its name.
    const char *stored_name = op->name;
    if (other && (!other->definition || other->definition->shipped)) {
        op->file_name = op->file_name ? op->file_name : op->name;
        for (; other; other = op_named(library->ops, op->name))
            op->name = arena_format(library->arena, "%s'", op->name);
    }
    if (!other && !(op->flags & OP_INTERNAL))
        other = op_spelled(library->ops, op->domain ? op->domain : "",
                           op->file_name ? op->file_name : op->name);
    if (other && !library_lets_take_over(op, other))
        return fail(error, STATUS_INVALID, "the op %s clashes with another op, %s", rule->name,
                    other->name);
    op_table_add(library->ops, op);
    if (op->name != stored_name)
        *map_slot(&library->renamed_ops, stored_name) = op;
    // Ops go first, since a rule that takes an earlier one's place may name any of them.
    PUSH(library->arena, library->rules, rule);
    const Rule **place = &library->rules.items[library->op_item_count++];
    memmove(place + 1, place,
            (size_t)(library->rules.count - library->op_item_count) * sizeof *place);
    *place = rule;
    return STATUS_OK;
}

// Proofs rest on these definitions, so only the program's own library can give them.
static Status add_primitive(Library *library, const Rule *rule, Error *error) {
    if (library->shipped_sources && !rule->shipped)
        return fail(error, STATUS_INVALID, "only the built-in library defines primitives");
    library->ops->primitive_definitions[rule->op->id] = rule;
    library->ops->expand_primitive = expand_definition;
    return STATUS_OK;
}

// The bytes, which end before the checksum, must live as long as the library.
static Status add_code(Library *library, const unsigned char *bytes, size_t length,
                       const Table *renamed, BodyPool *pool, const Rule **added, Error *error) {
    Rule *rule = NULL;
    TRY(rule_decode(library->arena, library->ops, renamed, bytes, length, pool, &rule, error));
    if (rule->kind == RULE_TEST && renamed)
        return fail(error, STATUS_INVALID, "a test cannot be stored");
    if (rule->primitive)
        TRY(add_primitive(library, rule, error));
    else if (rule->kind == RULE_OP)
        TRY(add_op(library, rule, error));
    else if (rule->kind == RULE_TEST)
        PUSH(library->arena, library->tests, rule);
    else if (rule->kind == RULE_ACCEPT)
        PUSH(library->arena, library->accepts, rule);
    else
        add_rule(library, rule);
    if (added)
        *added = rule;
    return STATUS_OK;
}

static uint64_t read_low_first(const unsigned char *bytes, int count) {
    uint64_t number = 0;
    for (int i = 0; i < count; i++)
        number |= (uint64_t)bytes[i] << 8 * i;
    return number;
}

static Status load(Library *library, const void *bytes, size_t length, const Table *renamed,
                   const Rule **rule, Error *error) {
    if (length <= CODE_CHECKSUM_BYTES)
        return fail(error, STATUS_INVALID, "its code is corrupt: it is cut short");
    length -= CODE_CHECKSUM_BYTES;
    if (read_low_first((const unsigned char *)bytes + length, CODE_CHECKSUM_BYTES) !=
        hash_bytes(0, bytes, length))
        return fail(error, STATUS_INVALID, "its code is corrupt: the checksum differs");
    ArenaMark mark = arena_mark(library->arena);
    const unsigned char *copy = arena_copy(library->arena, bytes, length, 1);
    Status status = add_code(library, copy, length, renamed, NULL, rule, error);
    if (status != STATUS_OK)
        arena_rewind(library->arena, mark);
    return status;
}

Status library_load(Library *library, const void *bytes, size_t length, const Rule **rule,
                    Error *error) {
    return load(library, bytes, length, &library->renamed_ops, rule, error);
}

static int count_exprs(const Expr *expr) {
    int count = 1;
    for (int i = 0; i < expr->arg_count; i++)
        count += count_exprs(&expr->args[i]);
    return count;
}

static void add_to_image(Text *image, const Rule *rule) {
    Text code = {.arena = image->arena};
    rule_encode(rule, &code);
    for (int shift = 0; shift < 32; shift += 8)
        text_add_bytes(image, &(unsigned char){(unsigned char)(code.length >> shift)}, 1);
    text_add_bytes(image, code.data, code.length);
}

LibraryImage library_image(const Library *library, const Source *sources, int source_count) {
    Text image = {.arena = library->arena};
    int expr_count = 0;
    for (int i = 0; i < OP_CODE_COUNT + library->rules.count; i++) {
        const Rule *rule = i < OP_CODE_COUNT ? library->ops->primitive_definitions[i]
                                             : library->rules.items[i - OP_CODE_COUNT];
        if (!rule)
            continue;
        for (int j = 0; j < rule->case_count; j++)
            expr_count += count_exprs(rule_body(&rule->cases[j]));
        add_to_image(&image, rule);
    }
    for (int i = 0; i < library->accepts.count; i++)
        add_to_image(&image, library->accepts.items[i]);
    return (LibraryImage){(const unsigned char *)text_string(&image),
                          image.length,
                          library->rules.count,
                          expr_count,
                          sources,
                          source_count};
}

Library *library_from_image(Arena *arena, const LibraryImage *image) {
    Library *library = library_new(arena);
    library->shipped_sources = image->sources;
    library->shipped_source_count = image->source_count;
    table_reserve(&library->by_name, (size_t)image->item_count);
    BodyPool *pool = body_pool_new(arena, library->ops, image->body_expr_count);
    for (const unsigned char *next = image->code; next < image->code + image->length;) {
        size_t length = read_low_first(next, 4);
        Error error;
        Status status =
            add_code(library, next + 4, length - CODE_CHECKSUM_BYTES, NULL, pool, NULL, &error);
        assert(status == STATUS_OK && "embed_rules has loaded the same code");
        (void)status;
        next += 4 + length;
    }
    return library;
}

// ---- Compiling

static bool add_compiled(Library *library, Arena *scratch, const Rule *compiled,
                         Diagnostics *diagnostics, RuleVec *added) {
    Text code = {.arena = scratch};
    rule_encode(compiled, &code);
    const Rule *rule = NULL;
    Error error;
    if (load(library, code.data, code.length, NULL, &rule, &error) != STATUS_OK) {
        report_error(diagnostics, compiled->file, "cannot add '%s': %s", compiled->name,
                     error.message);
        return false;
    }
    if (added && compiled->kind != RULE_TEST)
        PUSH(library->arena, *added, rule);
    return true;
}

bool library_compile(Library *library, const Source *sources, int count, Diagnostics *diagnostics,
                     RuleVec *added) {
    Arena scratch = {0};
    RuleVec compiled = {0};
    bool sound = unit_compile(library, &scratch, sources, count, diagnostics, &compiled);
    for (int i = 0; sound && i < compiled.count; i++)
        sound = add_compiled(library, &scratch, compiled.items[i], diagnostics, added);
    arena_free(&scratch);
    return sound;
}

// A file that two paths lead to is compiled once.
static bool is_new_file(Table *seen, const char *path) {
    char resolved[PATH_MAX];
    const char *absolute = realpath(path, resolved);
    void **mark = map_slot(seen, arena_format(seen->arena, "%s", absolute ? absolute : path));
    bool is_new = !*mark;
    *mark = seen;
    return is_new;
}

bool library_compile_paths(Library *library, const char *const *paths, int count,
                           Diagnostics *diagnostics, RuleVec *added) {
    Arena scratch = {0};
    int errors = diagnostics->errors;
    PathList files = {0};
    for (int i = 0; i < count; i++) {
        Error error;
        int before = files.count;
        if (file_find(&scratch, paths[i], ".rules", &files, &error) != STATUS_OK)
            report_error(diagnostics, paths[i], "%s", error.message);
        else if (files.count == before)
            report_error(diagnostics, paths[i], "this folder holds no .rules file");
    }
    Table seen = {.arena = &scratch};
    Source *sources = NEW_ARRAY(&scratch, Source, files.count);
    int source_count = 0;
    for (int i = 0; i < files.count; i++)
        if (is_new_file(&seen, files.items[i]))
            source_count +=
                source_read(&scratch, files.items[i], diagnostics, &sources[source_count]);
    bool sound = diagnostics->errors == errors &&
                 library_compile(library, sources, source_count, diagnostics, added);
    arena_free(&scratch);
    return sound;
}

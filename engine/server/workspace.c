// A document is compiled with those of its neighbours that define a name which it uses, and which
// neither it nor the library defines. So a folder may hold a team's ops in one file and its rules
// in others, or unrelated files that use the same names.
#include "server/workspace.h"

#include <strings.h>

#include "api/rules/assembly.h"
#include "grammar/rules_parser.h"
#include "language/compiler/helpers.h"

enum { MAX_NEIGHBOURS = 500, MAX_REMARKS = 200 };

static RuleFile parse_file(Arena *arena, Source source, const char *uri) {
    return (RuleFile){source, syntax_parse(arena, &source, &(Diagnostics){0}, false), uri};
}

// A constant is seen only in its own file.
static bool is_named(const Item *item, bool from_within) {
    return item->kind == ITEM_OP || item->kind == ITEM_DEF || item->kind == ITEM_PATTERN ||
           item->kind == ITEM_PHASE || (item->kind == ITEM_LET && from_within);
}

// The first file that defines a name has it.
static Table index_names(Arena *arena, const RuleFileVec *files) {
    Table names = {.arena = arena};
    for (int i = files->count - 1; i >= 0; i--) {
        const RuleFile *file = &files->items[i];
        for (int k = 0; k < file->items.count; k++)
            if (is_named(&file->items.items[k], false))
                *map_slot(&names, file->items.items[k].name) =
                    COPY_ARRAY(arena, Definition, (&(Definition){file, &file->items.items[k]}), 1);
    }
    return names;
}

Workspace workspace_new(Arena *arena, const ServerOptions *options) {
    Workspace workspace = {arena, *options, .library = options->new_library(arena)};
    for (int i = 0; i < workspace.library->shipped_source_count; i++)
        PUSH(arena, workspace.shipped,
             parse_file(arena, workspace.library->shipped_sources[i], NULL));
    workspace.shipped_names = index_names(arena, &workspace.shipped);
    return workspace;
}

Document *workspace_find(const Workspace *workspace, const char *uri) {
    Document *document = workspace->documents;
    while (document && !string_equal(document->uri, uri))
        document = document->next;
    return document;
}

Document *workspace_open(Workspace *workspace, const char *uri) {
    Arena own = {0};
    Document *document = NEW(&own, Document);
    document->next = workspace->documents;
    document->uri = arena_format(&own, "%s", uri);
    document->path = uri_path(&own, uri);
    if (document->path[0] == '/' && !workspace->options.isolated)
        document->path = assembly_resolve(&own, document->path);
    document->own = own;
    return workspace->documents = document;
}

void workspace_close(Workspace *workspace, Document *document) {
    Document **link = &workspace->documents;
    while (*link != document)
        link = &(*link)->next;
    *link = document->next;
    arena_free(&document->arena);
    arena_free(&document->judged);
    Arena own = document->own;
    arena_free(&own);
}

// ---- Names

static const Item *find_item(const RuleFile *file, const char *name, bool from_within) {
    for (int i = 0; i < file->items.count; i++) {
        const Item *item = &file->items.items[i];
        if (is_named(item, from_within) && string_equal(item->name, name))
            return item;
    }
    return NULL;
}

static Definition find_among(const Table *names, const char *name) {
    const Definition *found = map_get(names, name);
    return found ? *found : (Definition){0};
}

static Definition look_up(const Workspace *workspace, const Document *document,
                          const RuleFile *file, const char *name) {
    Definition found = {file, find_item(file, name, true)};
    found = found.item ? found : find_among(&workspace->shipped_names, name);
    if (found.item || op_named(workspace->library->ops, name))
        return found;
    found = (Definition){&document->file, find_item(&document->file, name, false)};
    return found.item ? found : find_among(&document->neighbour_names, name);
}

Definition document_look_up(const Workspace *workspace, const Document *document,
                            const char *name) {
    return look_up(workspace, document, &document->file, name);
}

const Item *file_item_at(const RuleFile *file, uint32_t offset) {
    int count = file->items.count;
    while (count > 0 && file->items.items[count - 1].span.offset > offset)
        count--;
    return count ? &file->items.items[count - 1] : NULL;
}

uint64_t file_item_hash(const RuleFile *file, const Item *item) {
    return hash_bytes(0, file->source.text + item->span.offset, item->span.length);
}

// ---- Compiling

static PathList list_neighbours(const Workspace *workspace, Document *document) {
    Arena *arena = &document->arena;
    PathList entries = {0}, paths = {0};
    if (document->path[0] == '/')
        folder_list(arena, path_folder(arena, document->path), &entries);
    for (int i = 0; i < entries.count; i++) {
        const char *ending = strrchr(entries.items[i], '.');
        if (ending && strcasecmp(ending, ".rules") == 0 && !file_is_stream(entries.items[i]))
            PUSH(arena, paths, entries.items[i]);
    }
    for (int i = 0; i < workspace->options.rule_paths.count; i++)
        file_find(arena, workspace->options.rule_paths.items[i], ".rules", &paths, &(Error){0});
    return paths;
}

// A file that is open is taken as the editor has it.
static void read_neighbours(const Workspace *workspace, Document *document) {
    Arena *arena = &document->arena;
    PathList paths =
        workspace->options.isolated ? (PathList){0} : list_neighbours(workspace, document);
    for (int i = 0; i < paths.count && i < MAX_NEIGHBOURS; i++) {
        const char *path = assembly_resolve(arena, paths.items[i]);
        const Document *open = workspace->documents;
        while (open && !string_equal(open->path, path))
            open = open->next;
        Diagnostics quiet = {0};
        Source source;
        if (open != document &&
            (open ? source_from_bytes(arena, path, open->text, open->length, false, &quiet, &source)
                  : source_read(arena, path, &quiet, &source)))
            PUSH(arena, document->neighbours,
                 parse_file(arena, source,
                            open ? arena_format(arena, "%s", open->uri) : path_uri(arena, path)));
    }
}

static void gather_unit(const Workspace *workspace, Document *document) {
    Arena *arena = &document->arena;
    VEC(const RuleFile *) files = {0};
    Table seen = {.arena = arena};
    PUSH(arena, files, &document->file);
    PUSH(arena, document->unit, document->file.source);
    pointer_set_add(&seen, &document->file);
    for (int i = 0; i < files.count && document->neighbours.count; i++) {
        Source source = document->unit.items[i];
        for (Token token = syntax_next_token(&source, 0), next; token.kind != TOKEN_END;
             token = next) {
            next = syntax_next_token(&source, token.span.offset + token.span.length);
            if (token.kind != TOKEN_NAME)
                continue;
            Definition used =
                look_up(workspace, document, files.items[i],
                        arena_string(arena, source.text + token.span.offset, token.span.length));
            // A variable may have the name of another file's def.
            if (!used.item || !used.file->uri ||
                ((used.item->kind == ITEM_DEF || used.item->kind == ITEM_PATTERN) &&
                 next.kind != TOKEN_OPEN_PAREN) ||
                !pointer_set_add(&seen, used.file))
                continue;
            PUSH(arena, files, used.file);
            PUSH(arena, document->unit, source_of_helpers(arena, &used.file->source));
        }
    }
}

// An error in a neighbour is shown at the start of the document, which it keeps from compiling.
static void note_message(void *context, const Diagnostic *message) {
    Document *document = context;
    Arena *arena = &document->arena;
    bool is_own = string_equal(message->place, document->path);
    if ((!is_own && !message->is_error) || document->remarks.count == MAX_REMARKS)
        return;
    PUSH(arena, document->remarks,
         (Remark){message->is_error ? SEVERITY_ERROR : SEVERITY_WARNING,
                  is_own ? message->span : (Span){0},
                  .message = is_own ? arena_format(arena, "%s", message->text)
                                    : arena_format(arena, "%s:%d: %s", message->place,
                                                   message->line, message->text)});
}

void document_update(const Workspace *workspace, Document *document, const char *text,
                     size_t length) {
    Arena old = document->arena;
    Document fresh = {document->next,
                      document->own,
                      document->uri,
                      document->path,
                      document->version,
                      document->wants_check,
                      .length = length,
                      .judged = document->judged,
                      .judgements = document->judgements};
    *document = fresh;
    Arena *arena = &document->arena;
    document->text = arena_string(arena, text, length);
    arena_free(&old);

    Diagnostics diagnostics = {.listener = note_message, .context = document};
    Source source = {document->path, "", 0};
    bool is_text = source_from_bytes(arena, document->path, document->text, length, false,
                                     &diagnostics, &source);
    document->file = parse_file(arena, source, document->uri);
    read_neighbours(workspace, document);
    document->neighbour_names = index_names(arena, &document->neighbours);
    gather_unit(workspace, document);
    Library *library = workspace->options.new_library(arena);
    if (is_text &&
        library_compile(library, document->unit.items, document->unit.count, &diagnostics, NULL))
        document->library = library;
}

static bool still_holds(const Document *document, const Item *item, const Judgement *judgement) {
    const Rule *rule = document->library ? library_find(document->library, item->name) : NULL;
    return !rule || !judgement->rule_hash || string_equal(rule->hash, judgement->rule_hash);
}

RemarkVec document_remarks(Arena *arena, const Document *document) {
    RemarkVec remarks = {0};
    for (int i = 0; i < document->remarks.count; i++)
        PUSH(arena, remarks, document->remarks.items[i]);
    for (int i = 0; i < document->file.items.count; i++) {
        const Item *item = &document->file.items.items[i];
        uint64_t hash = file_item_hash(&document->file, item);
        for (int k = 0; k < document->judgements.count; k++) {
            const Judgement *judgement = &document->judgements.items[k];
            if (judgement->text_hash != hash || !still_holds(document, item, judgement))
                continue;
            Remark remark = judgement->remark;
            remark.span.offset += item->span.offset;
            remark.fix_span.offset += item->span.offset;
            PUSH(arena, remarks, remark);
        }
    }
    return remarks;
}

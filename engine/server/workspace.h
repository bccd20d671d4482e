// The documents that the editor has open, and the other files whose items they can use.
#pragma once

#include "base/json.h"
#include "base/json_reader.h"
#include "language/compiler/syntax.h"
#include "server/server.h"

typedef enum Severity {
    SEVERITY_ERROR = 1,
    SEVERITY_WARNING,
    SEVERITY_INFORMATION,
    SEVERITY_HINT
} Severity;

// A diagnostic, and perhaps a quick fix.
typedef struct Remark {
    Severity severity;
    Span span;
    const char *message;
    const char *fix_title, *fix_text; // NULL without a fix.
    Span fix_span;
} Remark;

typedef VEC(Remark) RemarkVec;

// What a check has said about an item. It holds, and moves with the item, while that is unchanged.
typedef struct Judgement {
    uint64_t text_hash;
    const char *rule_hash; // Which also covers what the rule uses. NULL for other items.
    Remark remark;         // Its spans count from the item's start.
} Judgement;

typedef struct RuleFile {
    Source source;
    ItemVec items;
    const char *uri; // NULL for a shipped file.
} RuleFile;

typedef VEC(RuleFile) RuleFileVec;

typedef struct Document {
    struct Document *next;
    Arena own; // Holds the document itself.
    const char *uri, *path;
    int64_t version;
    bool wants_check;

    Arena arena;      // From here on, all is made anew after each change.
    const char *text; // As the editor has it. The file's text has plain line ends.
    size_t length;
    RuleFile file;
    RuleFileVec neighbours;
    Table neighbour_names;
    VEC(Source) unit;       // Its text, and the helpers of the neighbours that it uses.
    const Library *library; // With its items; NULL if it has errors.
    RemarkVec remarks;      // The compiler's.

    Arena judged;
    VEC(Judgement) judgements;
} Document;

typedef struct Workspace {
    Arena *arena;
    ServerOptions options;
    const Library *library; // The shipped one.
    RuleFileVec shipped;
    Table shipped_names; // Of Definitions.
    Document *documents;
} Workspace;

// ---- workspace.c

Workspace workspace_new(Arena *arena, const ServerOptions *options);
// NULL if it is not open.
Document *workspace_find(const Workspace *workspace, const char *uri);
Document *workspace_open(Workspace *workspace, const char *uri);
void workspace_close(Workspace *workspace, Document *document);
// Takes a new text, which may be the document's own, and compiles it.
void document_update(const Workspace *workspace, Document *document, const char *text,
                     size_t length);
// The compiler's remarks, and the judgements that still hold.
RemarkVec document_remarks(Arena *arena, const Document *document);

typedef struct Definition {
    const RuleFile *file;
    const Item *item; // NULL if there is none.
} Definition;

// The op, def, pattern, phase or constant that a name means in a document.
Definition document_look_up(const Workspace *workspace, const Document *document, const char *name);
// The last item that starts at or before an offset, or NULL.
const Item *file_item_at(const RuleFile *file, uint32_t offset);
uint64_t file_item_hash(const RuleFile *file, const Item *item);

// ---- places.c

// The protocol counts lines from 0, and characters in UTF-16 code units. A position beyond the end
// of a line or of the text means that end.
uint32_t position_offset(const char *text, size_t length, const JsonValue *position);
// The engine counts both from 1, and columns in characters.
uint32_t place_offset(const Source *source, int64_t line, int64_t column);
void json_range(Json *json, const char *key, const Source *source, Span span);
// What is no `file:` URI stands for itself.
const char *uri_path(Arena *arena, const char *uri);
const char *path_uri(Arena *arena, const char *path);

// ---- names.c. Each adds the member "result".

typedef struct Inquiry {
    Arena *arena;
    const Workspace *workspace;
    const Document *document;
    uint32_t offset;
} Inquiry;

void answer_hover(const Inquiry *query, Json *json);
void answer_definition(const Inquiry *query, Json *json);
void answer_completion(const Inquiry *query, Json *json);

// ---- checks.c

// The check of one document's rules, on a thread of its own.
typedef struct Check Check;

// The document must have no error. NULL if no thread can be started.
Check *check_start(const Document *document, int wakeup);
const char *check_uri(const Check *check);
void check_cancel(Check *check);
// Waits for the check and frees it. Unless it was cancelled, the document, which may be NULL, gets
// its judgements. Returns why no rule could be checked, or NULL.
const char *check_finish(Check *check, Document *document, Arena *arena);

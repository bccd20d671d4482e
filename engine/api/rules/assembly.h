// Putting a library together: the shipped rules, then the database's, then those of files.
//
// A file that is named supersedes whatever was stored from it earlier, so that an edited op does
// not clash with its own old version.
#pragma once

#include "api/task.h"

typedef struct Assembly {
    Library *library;
    SourceList sources;
    RuleVec compiled; // The items of the files.
    // What the database would hold if the files were compiled into it.
    VEC(ItemUpdate) items;
    RuleVec supplied; // The stored items that were loaded.
    int left_out;     // Stored rules that could not be, each with a warning. An op gets only that.
    bool stranded;    // Whether that is because an op has changed or gone.
    bool outdated;    // Whether a stored item was compiled against other built-in ops.
} Assembly;

// The .rules files at or below the options' paths, each once, and then the rules in memory. A path
// with none is an error. `superseded` gets the absolute forms of the paths and of the names.
RewriteStatus assembly_find_files(Task *task, SourceVec *files, Words *superseded);
// The absolute form of a path, whose file need not exist any longer.
const char *assembly_resolve(Arena *arena, const char *path);
// Whether a stored item has this name, or came from this absolute path or from below it.
bool assembly_covers(const char *word, const StoredItem *item);

// Adds to a library of the shipped rules the task's stored items, but those that `superseded`
// covers, and the items of `files`. Returns false if the files have errors.
bool assembly_build(Task *task, Library *library, const Words *superseded, const SourceVec *files,
                    Diagnostics *diagnostics, Assembly *assembly);
// The same for the task's own library, and the options' rules, which supersede themselves. Unless
// the database is being edited, a stored rule that is left out is an error.
RewriteStatus assembly_load(Task *task, Assembly *assembly);

// Whether an item is shipped, or is a shipped one compiled again.
bool assembly_is_shipped(const Task *task, const Rule *rule);

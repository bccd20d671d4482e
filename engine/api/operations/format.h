// Formatting the files that the options name.
#pragma once

#include "api/task.h"

typedef struct Reformatting {
    const char *path;
    Text bytes;
} Reformatting;

typedef VEC(Reformatting) ReformattingVec;

// Lists the files that are not formatted, and replaces them unless the options only ask for that
// list. After an error in any, none is replaced. A stream must come alone, and cannot be replaced:
// its text goes to `streamed`.
RewriteStatus format_files(Task *task, ReformattingVec *changes, const Text **streamed);

// Changing what the database holds. The assembly says what the user's items then are.
#pragma once

#include "api/rules/assembly.h"

// Stores the options' rules.
RewriteStatus edit_compile(Task *task, Assembly *assembly);
// Removes the items that the operands name, or that came from them.
RewriteStatus edit_forget(Task *task, Assembly *assembly);
RewriteStatus edit_prune(Task *task, int kept_runs, int64_t *dropped);

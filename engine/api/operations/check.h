// Checking the options' rules, or if they give none, the shipped ones and the database's.
#pragma once

#include "api/task.h"

// Rules that fail are in the report, and get no message. After a failure of the checker, the report
// is empty or whole.
RewriteStatus check_task(Task *task, CheckReport *report);

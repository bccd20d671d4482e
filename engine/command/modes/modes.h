// The modes of the command, each in a file of this folder.
#pragma once

#include "command/session.h"

Exit mode_rewrite(Session *session);
Exit mode_run(Session *session);
Exit mode_check(Session *session);
Exit mode_compile(Session *session);
Exit mode_diff(Session *session);
Exit mode_explain(Session *session);
Exit mode_bisect(Session *session);
Exit mode_list(Session *session);
Exit mode_forget(Session *session);
Exit mode_prune(Session *session);

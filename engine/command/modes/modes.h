// The modes of the command, each in a file of this folder.
#pragma once

#include "command/session.h"

RewriteStatus mode_rewrite(Session *session);
RewriteStatus mode_run(Session *session);
RewriteStatus mode_check(Session *session);
RewriteStatus mode_compile(Session *session);
RewriteStatus mode_diff(Session *session);
RewriteStatus mode_explain(Session *session);
RewriteStatus mode_bisect(Session *session);
RewriteStatus mode_list(Session *session);
RewriteStatus mode_forget(Session *session);
RewriteStatus mode_prune(Session *session);
RewriteStatus mode_format(Session *session);
RewriteStatus mode_serve(Session *session);

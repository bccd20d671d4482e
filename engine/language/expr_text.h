// Compiled expressions as text, for messages.
#pragma once

#include "base/text.h"
#include "language/rule.h"

// `marked`, a part of the expression or NULL, is put in braces. A `def`'s body is left out.
void text_add_expr(Text *text, const RuleCase *rule_case, const Expr *expr, const Expr *marked);

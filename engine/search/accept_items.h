// Warnings about a runtime's `accept` items.
#pragma once

#include "language/library.h"

// Warns of each op of which no node can be found that it accepts.
void check_accept_item(const Library *library, const Rule *item, Diagnostics *diagnostics);

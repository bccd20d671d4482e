// The command line. Its options are the library's: see api/options.h.
#pragma once

#include "api/options.h"

// `options` has the format that was asked for even after a failure.
Status arguments_parse(Arena *arena, int count, char *const *words, Options *options, Error *error);
void arguments_add_help(Text *text);

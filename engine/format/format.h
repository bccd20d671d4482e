// The formatter of rule files. It changes nothing but white space.
#pragma once

#include "base/source.h"

// False, with the errors reported, if the source has a syntax error.
bool format_rules(Arena *arena, const Source *source, Diagnostics *diagnostics, Text *formatted);
// One item, or NULL if it has a syntax error. The result has no line feed at its end.
const char *format_item(Arena *arena, const char *item);
// Gives a text the line ends that `original` has.
Text format_with_line_ends(const Text *text, const char *original, size_t length);

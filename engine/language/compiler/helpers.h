// A file as the context in which other rules are compiled.
#pragma once

#include "base/source.h"

// A copy with spaces in place of its rules and tests, so that all else is where it was.
Source source_of_helpers(Arena *arena, const Source *source);

// What a stored verdict holds for. Any change that could alter a verdict gives another identity, so
// nobody has to remember to raise a version.
#pragma once

#include "language/library.h"

// Of this build: a hash of the checker's sources, and one of the shipped ops' definitions.
const char *checker_build_identity(Arena *arena, const RuleVec *shipped);
// The build's identity followed by Z3's version. Fails if Z3 cannot be loaded.
Status checker_identity(Arena *arena, const char *build, const char **identity, Error *error);

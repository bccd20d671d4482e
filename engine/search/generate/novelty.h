// Telling whether a graph is of a kind that has not been seen. A graph's traits are coarse facts,
// such as "this axis has size 1" or "that parameter is negative". Most flaws need two of them to
// meet, so a graph is new if it has a pair of traits that no earlier one had.
#pragma once

#include "search/generate/sketch.h"

// Pairs are hashed to bits, so now and then a new one is taken for known.
typedef struct Novelty {
    uint64_t seen[1 << 12];
} Novelty;

// Notes the sketch's pairs, and returns whether any is new.
bool novelty_note(Novelty *novelty, const Sketch *sketch);

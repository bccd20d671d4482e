// The source of every decision that the generator makes.
//
// Decisions are recorded on a tape, and a tape can be played again, whole or edited. So one
// generator serves random search, hill climbing and shrinking. Choice 0 is always the
// simplest.
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "base/random.h"

typedef struct Choice {
    int value, limit; // A limit of 0 asks for a new decision.
} Choice;

typedef VEC(Choice) ChoiceTape;

typedef struct Chooser {
    bool simplest; // Where the tape has no answer, it takes choice 0 and not a random one.
    Random random;
    Arena *arena; // Where tapes grow.
    ChoiceTape *tape;
    int position;
} Chooser;

void chooser_start(Chooser *chooser, ChoiceTape *tape);
// Drops what was not played.
void chooser_finish(Chooser *chooser);

// In [0, limit), for limit > 0.
int choose(Chooser *chooser, int limit);
// In [low, high], or `low` if that is empty.
int64_t choose_between(Chooser *chooser, int64_t low, int64_t high);
// In [-magnitude, magnitude].
int64_t choose_signed(Chooser *chooser, int magnitude);
// An index of `weights`. One whose weight is 0 is not drawn at random, but may be replayed.
int choose_weighted(Chooser *chooser, int count, const int *weights);
bool chance(Chooser *chooser, int percent);

void tape_assign(Arena *arena, ChoiceTape *tape, const ChoiceTape *from);

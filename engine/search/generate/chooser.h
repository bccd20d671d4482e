// The source of every decision that the generator makes.
//
// Decisions are recorded on a tape, and a tape can be played again, whole or edited. So one
// generator serves random search, hill climbing, shrinking and enumeration. Choice 0 is always the
// simplest.
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "base/random.h"

typedef struct Choice {
    int value, limit; // A limit of 0 asks for a new decision.
} Choice;

typedef VEC(Choice) ChoiceTape;

// What happens where the tape has no answer.
typedef enum ChooserMode {
    CHOOSER_RANDOM,
    CHOOSER_SIMPLEST,
    CHOOSER_EXHAUSTIVE, // The simplest, and no shortcut is taken: see `chance`.
} ChooserMode;

typedef struct Chooser {
    ChooserMode mode;
    Random random;
    Arena *arena; // Where tapes grow.
    ChoiceTape *tape;
    int position;
    int departures; // How many more an enumeration may make.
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
// In an enumeration, a choice in which all but 0 count as a departure from the plain.
int choose_departure(Chooser *chooser, int limit);
// The same in [-magnitude, magnitude].
int64_t choose_signed_departure(Chooser *chooser, int magnitude);
// An index of `weights`. One whose weight is 0 is not drawn at random, but may be replayed.
int choose_weighted(Chooser *chooser, int count, const int *weights);
// Whether to take a shortcut to a likely choice. An enumeration takes none, so the code after all
// shortcuts must be able to reach every value.
bool chance(Chooser *chooser, int percent);

// Moves to the next combination of choices, like an odometer. False after the last.
bool tape_advance(ChoiceTape *tape);
void tape_assign(Arena *arena, ChoiceTape *tape, const ChoiceTape *from);

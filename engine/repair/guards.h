// The guards that could be added to one rule: every form, filled with what the rule can name.
#pragma once

#include "matching/matcher.h"
#include "repair/edition.h"
#include "repair/forms.h"

enum { MAX_CONJUNCTS = 3 };

typedef struct Guards Guards;

// Guards that must all hold, by their numbers.
typedef struct Conjunction {
    int items[MAX_CONJUNCTS];
    int count;
} Conjunction;

// `sample` is a match of the edition's rule, which shows what kinds of value its `let`s bind.
Guards *guards_new(Arena *arena, const Forms *forms, const Edition *edition, const Match *sample);
int guards_count(const Guards *guards);
// How much there is to read, in words.
int guard_length(const Guards *guards, int number);
bool guard_is_about_numbers(const Guards *guards, int number); // As opposed to dtypes or ops.

// Makes a match of the rule the one on which guards are evaluated, for as long as it lasts.
void guards_bind(Guards *guards, Builder *builder, const Match *match);
bool guard_holds(const Guards *guards, int number);

// The rule's text with the guards, and in `summary` what has changed.
const char *guards_apply(const Guards *guards, Conjunction chosen, Text *summary);

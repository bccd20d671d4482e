// Recording and replaying decisions.
#include "search/generate/chooser.h"

void chooser_start(Chooser *chooser, ChoiceTape *tape) {
    chooser->tape = tape;
    chooser->position = 0;
}

void chooser_finish(Chooser *chooser) {
    chooser->tape->count = chooser->position;
}

// The tape's answer, or -1 if one is to be drawn at random.
static int replay(const Chooser *chooser, int limit) {
    Choice recorded = {0, 0};
    if (chooser->position < chooser->tape->count)
        recorded = chooser->tape->items[chooser->position];
    if (!chooser->simplest)
        return recorded.limit == limit ? recorded.value : -1;
    return recorded.value < limit ? recorded.value : limit - 1;
}

static int record(Chooser *chooser, int value, int limit) {
    Choice choice = {value, limit};
    if (chooser->position < chooser->tape->count)
        chooser->tape->items[chooser->position] = choice;
    else
        PUSH(chooser->arena, *chooser->tape, choice);
    chooser->position++;
    return value;
}

int choose(Chooser *chooser, int limit) {
    int value = replay(chooser, limit);
    return record(chooser, value < 0 ? random_below(&chooser->random, limit) : value, limit);
}

int64_t choose_between(Chooser *chooser, int64_t low, int64_t high) {
    return low + choose(chooser, high < low ? 1 : (int)(high - low + 1));
}

int64_t choose_signed(Chooser *chooser, int magnitude) {
    int index = choose(chooser, 2 * magnitude + 1);
    return index % 2 ? (index + 1) / 2 : -(index / 2);
}

static int draw_weighted(Random *random, int count, const int *weights) {
    int total = 0;
    for (int i = 0; i < count; i++)
        total += weights[i];
    int ticket = total > 0 ? random_below(random, total) : 0;
    for (int i = 0; i < count; i++) {
        ticket -= weights[i];
        if (ticket < 0)
            return i;
    }
    return 0;
}

int choose_weighted(Chooser *chooser, int count, const int *weights) {
    int value = replay(chooser, count);
    if (value < 0)
        value = draw_weighted(&chooser->random, count, weights);
    return record(chooser, value, count);
}

bool chance(Chooser *chooser, int percent) {
    return choose_weighted(chooser, 2, (const int[]){100 - percent, percent});
}

void tape_assign(Arena *arena, ChoiceTape *tape, const ChoiceTape *from) {
    tape->count = 0;
    for (int i = 0; i < from->count; i++)
        PUSH(arena, *tape, from->items[i]);
}

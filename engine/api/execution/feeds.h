// The tensors that a model is run on: given by the caller, read from files, or drawn at random.
#pragma once

#include "api/task.h"

typedef struct Feed {
    const char *name; // "" if it has none.
    const Tensor *tensor;
} Feed;

typedef VEC(Feed) FeedVec;

// The options' tensors, or else the files in their folder of inputs: input_0.pb, input_1.npy and so
// on, and those named after the graph's inputs.
Status feeds_read(Task *task, const Graph *graph, FeedVec *feeds, Error *error);
// Those files of any folder. `paths` gets the file of each feed.
Status feeds_read_folder(Arena *arena, RunFiles *files, const char *folder, const Graph *graph,
                         FeedVec *feeds, PathList *paths, Error *error);

// Trials differ in their seeds, their scalar flags and the sizes that they give symbolic
// dimensions. In trial 0 those are all 1. In trial FEED_TRIALS they are all 0, in the next few
// some are 0 or 1 and the others 2, and beyond those they are random.
// The spare trials count down from -1, and are for a model that the others do not suit.
enum { FEED_TRIALS = 3, FEED_SPARE_TRIALS = 6 };
// A tensor for each input that has no default. Integers that are used as indices are in range.
// `other`, which may be NULL, is a graph whose fixed sizes stand for this one's symbolic ones.
Status feeds_draw(Arena *arena, const Graph *graph, const Graph *other, int trial, FeedVec *feeds,
                  Error *error);
// For a decoder that has no past yet: other tokens, and enough to fill the cache of that trial.
Status feeds_draw_prompt(Arena *arena, const Graph *graph, const Graph *other, int trial,
                         FeedVec *feeds, Error *error);
// The tensors of trial 0 without their elements, which an estimate seldom needs.
Status feeds_outline(Arena *arena, const Graph *graph, FeedVec *feeds, Error *error);

// For a model that makes NaN or infinities of `drawn`, which feeds_draw gave: tensors of the same
// shapes, whose floats are from another range in each attempt, and whose integers avoid 0.
enum { FEED_REDRAWS = 12 };
Status feeds_redraw(Arena *arena, const Graph *graph, FeedVec drawn, int attempt, FeedVec *feeds,
                    Error *error);

// One tensor for each of the graph's inputs, or NULL for one that takes its default. Feeds are
// bound by name, else in order, and take their input's name. Each must have its input's type.
Status feeds_bind(Arena *arena, FeedVec *feeds, const Graph *graph, const Tensor ***inputs,
                  Error *error);

// Writes input_0.pb and so on, making the folder.
Status feeds_write_inputs(const RunFiles *files, const char *folder, FeedVec feeds, Error *error);
// Writes output_0.pb and so on, making the folder. With NULL, it only removes earlier ones.
Status feeds_write_outputs(const RunFiles *files, const char *folder, const Graph *graph,
                           const Tensor *const *outputs, Error *error);

// The sizes that some symbolic dimensions have turned out to be.
typedef Table KnownSizes;

// The size of a dimension: its own, the one that it was given before, or from now on `size`.
int64_t feeds_settle_size(KnownSizes *known, Dim dim, int64_t size);

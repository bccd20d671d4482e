// The inputs of each step of a run, from folders named as ONNX's test data is: test_data_set_0 and
// so on.
#pragma once

#include "api/execution/feeds.h"

typedef struct DataSet {
    const char *folder;
    FeedVec outline; // Named after their inputs, and without their elements.
    PathList paths;  // One for each of those.
} DataSet;

typedef VEC(DataSet) DataSetVec;

// The sets in the folder of inputs that the steps will read, in numeric order; perhaps none. Each
// is held against the graph now, so that a bad one does not end a long run.
Status data_sets_find(Task *task, const Graph *graph, DataSetVec *sets, Error *error);
Status data_set_read(Arena *arena, const DataSet *set, FeedVec *feeds, Error *error);
// The feed's sizes, with -1 for each that differs in one of the sets.
const int64_t *data_sets_common_sizes(Arena *arena, DataSetVec sets, const Feed *feed);

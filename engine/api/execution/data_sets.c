#include "api/execution/data_sets.h"

#include <stdlib.h>

#define SET_PREFIX "test_data_set_"

static bool is_set(const char *path) {
    const char *name = path_name(path);
    const char *number = string_starts_with(name, SET_PREFIX) ? name + strlen(SET_PREFIX) : "";
    return *number && !number[strspn(number, "0123456789")] && folder_exists(path);
}

static int by_number(const void *left, const void *right) {
    const char *a = path_name(*(const char *const *)left) + strlen(SET_PREFIX);
    const char *b = path_name(*(const char *const *)right) + strlen(SET_PREFIX);
    unsigned long long first = strtoull(a, NULL, 10), second = strtoull(b, NULL, 10);
    return first != second ? (first < second ? -1 : 1) : strcmp(a, b);
}

static Status outline_set(Task *task, Arena *scratch, const Graph *graph, DataSet *set,
                          Error *error) {
    FeedVec feeds = {0};
    PathList paths = {0};
    const Tensor **inputs;
    TRY(feeds_read_folder(scratch, task->files, set->folder, graph, &feeds, &paths, error));
    TRY(feeds_bind(scratch, &feeds, graph, &inputs, error));
    Arena *arena = task->arena;
    for (int i = 0; i < feeds.count; i++) {
        const Tensor *read = feeds.items[i].tensor;
        Tensor *outline = NEW(arena, Tensor);
        *outline = (Tensor){read->dtype, read->rank,
                            .dims = COPY_ARRAY(arena, int64_t, read->dims, read->rank)};
        PUSH(arena, set->outline, (Feed){arena_format(arena, "%s", feeds.items[i].name), outline});
        PUSH(arena, set->paths, arena_format(arena, "%s", paths.items[i]));
    }
    return STATUS_OK;
}

Status data_sets_find(Task *task, const Graph *graph, DataSetVec *sets, Error *error) {
    PathList entries = {0}, folders = {0};
    if (!folder_list(task->arena, task->options.inputs, &entries))
        return STATUS_OK;
    for (int i = 0; i < entries.count; i++)
        if (is_set(entries.items[i]))
            PUSH(task->arena, folders, entries.items[i]);
    if (folders.count)
        qsort(folders.items, (size_t)folders.count, sizeof *folders.items, by_number);
    for (int i = 0; i < folders.count && (i == 0 || i < task->options.steps); i++) {
        DataSet set = {.folder = folders.items[i]};
        Arena scratch = {0};
        Status status = outline_set(task, &scratch, graph, &set, error);
        arena_free(&scratch);
        if (status != STATUS_OK)
            return strstr(error->message, set.folder)
                       ? status
                       : fail_within(error, status, "%s", set.folder);
        PUSH(task->arena, *sets, set);
    }
    return STATUS_OK;
}

Status data_set_read(Arena *arena, const DataSet *set, FeedVec *feeds, Error *error) {
    *feeds = (FeedVec){0};
    for (int i = 0; i < set->paths.count; i++) {
        Feed feed = set->outline.items[i];
        const char *name;
        TRY(tensor_file_read(arena, set->paths.items[i], &feed.tensor, &name, error));
        PUSH(arena, *feeds, feed);
    }
    return STATUS_OK;
}

static const Tensor *outline_named(const DataSet *set, const char *name) {
    for (int i = 0; i < set->outline.count; i++)
        if (string_equal(set->outline.items[i].name, name))
            return set->outline.items[i].tensor;
    return NULL;
}

const int64_t *data_sets_common_sizes(Arena *arena, DataSetVec sets, const Feed *feed) {
    int rank = feed->tensor->rank;
    int64_t *sizes = COPY_ARRAY(arena, int64_t, feed->tensor->dims, rank);
    for (int i = 0; i < sets.count; i++) {
        const Tensor *other = outline_named(&sets.items[i], feed->name);
        for (int axis = 0; axis < rank; axis++)
            if (!other || other->rank != rank || other->dims[axis] != sizes[axis])
                sizes[axis] = -1;
    }
    return sizes;
}

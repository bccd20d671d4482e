// Finding files and descriptors that were left behind.
#pragma once

#include <dirent.h>

#include "tests/support/unit.h"

// The count includes "." and "..".
static inline int count_entries(const char *path) {
    DIR *folder = opendir(path);
    require(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

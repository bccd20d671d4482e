// Where arenas get their blocks. Fresh pages cost as much as most passes spend on filling them, so
// they are huge, serve one pass after another, and are mapped ahead on a second core.
#pragma once

#include <stddef.h>

// For a program to call at its start: reserves address space. Memory is only taken as it is needed.
void heap_prepare(void);
// Like malloc, and released with free.
void *heap_allocate(size_t size);

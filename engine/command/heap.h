// Tuning the process's heap. Fresh pages cost as much as most passes spend on filling them, so
// they are huge, serve one pass after another, and are mapped ahead on a second core.
#pragma once

#include <stddef.h>

// Reserves address space. Memory is only taken as it is needed.
void heap_prepare(void);
// For a Guard's `large_block`.
void heap_note_large_block(char *memory, size_t size);

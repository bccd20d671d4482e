// What the program does about signals. The engine below it handles none.
#pragma once

#include "base/run_files.h"

// What a run that is ended at once leaves on standard error and on standard output.
typedef struct LastWords {
    const char *message, *report;
} LastWords;

// Ctrl-C and the like then wait for temporary files to be removed, and a mapped file that is cut
// short ends the run with these words, which must outlive it, and the status of bad input.
const Interrupts *signals_handle(LastWords truncation);

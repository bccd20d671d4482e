// What the program does about signals. The engine below it handles none.
#pragma once

#include "base/run_files.h"

// Ctrl-C and the like then wait for temporary files to be removed, and a mapped file that is cut
// short ends the run with this message, which must outlive it, and the status of bad input.
const Interrupts *signals_handle(const char *truncation_message);

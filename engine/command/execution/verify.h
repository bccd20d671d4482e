// --verify: holding a rewritten model against the file that it came from.
#pragma once

#include "command/pipeline.h"

// EXIT_FINDING, with a report, if their outputs differ.
Exit verify_rewritten(Pipeline *pipeline, const char *path, const Model *rewritten,
                      const SaveOptions *saving);

// --verify: holding a rewritten model against the source that it came from.
#pragma once

#include "api/pipeline.h"

// REWRITE_DIFFERS, with a report, if their outputs differ.
RewriteStatus verify_rewritten(Pipeline *pipeline, const Model *rewritten,
                               const SaveOptions *saving);

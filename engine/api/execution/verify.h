// --verify and --prove: holding a rewritten model against the source that it came from.
#pragma once

#include "api/execution/proof.h"
#include "api/pipeline.h"

// REWRITE_DIFFERS, with a report, if their outputs differ. `widened` is as in a Comparison.
RewriteStatus verify_rewritten(Pipeline *pipeline, const Model *rewritten,
                               const SaveOptions *saving, bool *widened);
// As proof_make.
RewriteStatus prove_rewritten(Pipeline *pipeline, const Model *rewritten, const SaveOptions *saving,
                              ModelProof *proof);

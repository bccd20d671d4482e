// Handing what the prover has found to the search, which replays it.
#pragma once

#include "prove/prove.h"

// A Refuter whose context is a Subject. It builds the witness's graph and puts it through the
// matcher, the driver and the evaluator. If the flaw shows, the subject keeps the counterexample.
bool witness_refutes(void *context, const Witness *witness);

// What the store's other files need of its rows of rules. Both work within a transaction.
#pragma once

#include "store/store.h"

// Keeps the text of a rule as an old version, unless the database has it.
void store_keep_version(Store *store, const Rule *rule);
// Chooses whose verdicts the `rules` view shows.
void store_set_checker(Store *store, const char *checker);

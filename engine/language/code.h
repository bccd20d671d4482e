// The compact code of an item, and the limits that the compiler and the loader both keep to.
//
// Numbers are LEB128, zigzagged where they may be negative; a float is its 8 bytes, low first; a
// string is its length, its bytes and a NUL. Nothing depends on an address or an op's id: an op is
// named where it first occurs and counted from 0 after that, anew in each body, and a parameter is
// always named. A body can thus be skipped, and read later. So can each case of an `accept` item,
// which starts with its length.
//
//   item    = magic version hash pattern_expr_count kind name file line column doc source text_hash
//             flags priority [phase] tags [signature] cases checksum
//   case    = label slot_names list_result roots out_slot body
//   body    = length expr_count expr
//   pattern = kind span slot alias
//             ( literal | op output operands has_rest rest_slot params | item gatherings )
//   expr    = kind span payload arg_count args
#pragma once

#include "language/library.h"

#define CODE_MAGIC "RULE"
// Ends a warning, and takes its name.
#define SILENCING " (the flag allow=[\"%s\"] silences this)"

enum {
    // Databases hold this version, so it must stay readable: an enum whose numbers it holds (those
    // of rule.h, DType, ParamKind and ParamRole) grows only at its end. tests/cli/databases/ has
    // every member.
    CODE_VERSION = 2,
    CODE_CHECKSUM_BYTES = 8,
};

enum {
    // The deepest expression, counting the `def`s that it calls. It bounds every recursion.
    MAX_NESTING = 200,
    MAX_EXPR_DEPTH = 3 * MAX_NESTING + 3, // A call, its keyword and a cast to all outputs.
    MAX_CASE_SIZE = 20000,
    MAX_CASES = 1024,
    MAX_ITEM_SIZE = 256 * MAX_CASE_SIZE, // Of all its cases.
    MAX_EACH_RUNS = 3,                   // In one case.
    MAX_ROOTS = 16,
    MAX_PARAMS = 64,
    MAX_FLAG_NUMBER = 1000000000,
};

// Of an item.
enum {
    CODE_REAL = 1,
    CODE_MANDATORY = 2,
    CODE_LOWER = 4,
    CODE_OFF = 8,
    CODE_MODIFIES = 16,
    CODE_PRIMITIVE = 32, // It has no signature.
    CODE_PHASE = 64,     // Its phase does not follow from its priority.
    CODE_LEGALIZE = 128,
    CODE_ALLOWED_SHIFT = 8, // Of the bits for the warnings that it allows.
};
// Of an op.
enum {
    CODE_INTERNAL = 1,
    CODE_IMPLIED_TYPES = 2, // Only read, never written: see format2.h.
    CODE_GRADIENT = 4,
    CODE_RANDOM = 8,
    CODE_WINDOW = 16,
    CODE_QUANTIZES = 32,
    CODE_DEQUANTIZES = 64,
};
enum { CODE_REQUIRED = 1, CODE_IS_INPUT = 2, CODE_DECLARED = 4 }; // Of a parameter.

// An item's hash starts as its `text_hash` and takes in each op that it names, in the code's order.
// It is worked out on loading, so a stored rule's hash follows the ops that it now stands on.
uint64_t code_hash_op(uint64_t hash, const Op *op);
const char *code_hash_string(Arena *arena, uint64_t hash);
const char *rule_hash(Arena *arena, const Rule *rule);

// Room for the bodies of shipped items, most of which a run never needs. It is set aside at the
// start, so that decoding one allocates nothing from an arena that may be rewound.
typedef struct BodyPool BodyPool;
BodyPool *body_pool_new(Arena *arena, const OpTable *ops, int expr_count);

// Validates code without its checksum and makes an item that points into it. An `op` item's op is
// new, and not yet in the table. With a pool the item is a shipped one, whose bodies are deferred.
// Names of ops are looked for in `renamed` first, unless it is NULL.
Status rule_decode(Arena *arena, const OpTable *ops, const Table *renamed,
                   const unsigned char *bytes, size_t length, BodyPool *pool, Rule **rule,
                   Error *error);

// The op that an item can name so, or NULL. Only an `accept` item can name those with subgraphs.
const Op *code_op_named(const OpTable *ops, const char *name, bool in_accept);
// Whether it has a `let` or a comprehension.
bool expr_binds_slots(const Expr *expr);
// Whether the result of a body is a grad(...).
bool body_is_gradient(const Expr *body);
// Whether it calls an op that draws random numbers, or that may for all that is known of it.
bool expr_draws(const Expr *expr);
// Counts how often a pattern names each slot: those of tensors, and the others too if `params`.
void pattern_count_names(const Pattern *pattern, bool params, int *counts);
// Whether each root can be reached from the first through tensors that they both name.
bool roots_are_joined(Arena *arena, const Pattern *roots, int count, int slot_count);

// The library as embed_rules writes it: each item's code, after its length in 4 bytes, low first.
typedef struct LibraryImage {
    const unsigned char *code;
    size_t length;
    int item_count, body_expr_count;
    const Source *sources;
    int source_count;
} LibraryImage;

LibraryImage library_image(const Library *library, const Source *sources, int source_count);
Library *library_from_image(Arena *arena, const LibraryImage *image);

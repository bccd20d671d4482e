// How a function reports failure: a Status, and the reason in an Error that the caller owns.
#pragma once

typedef enum Status {
    STATUS_OK,
    STATUS_INVALID,     // The input is wrong.
    STATUS_UNSUPPORTED, // The input may be right, but is beyond this program or one of its limits.
    STATUS_UNDECIDED,   // The answer depends on something that is known only when the model runs.
} Status;

typedef struct Error {
    char message[1024]; // Lower case, no full stop, no "error:".
} Error;

// Records the reason and returns `status`.
Status fail(Error *error, Status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// Puts "CONTEXT: " before the recorded reason and returns `status`.
Status fail_within(Error *error, Status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Hands any status but STATUS_OK on to the caller.
#define TRY(call)                                                                                  \
    do {                                                                                           \
        Status tried = (call);                                                                     \
        if (tried != STATUS_OK)                                                                    \
            return tried;                                                                          \
    } while (0)

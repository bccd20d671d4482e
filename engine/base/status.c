#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

Status fail(Error *error, Status status, const char *format, ...) {
    Error fresh; // An argument may be the old message.
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
    va_end(arguments);
    memcpy(error->message, fresh.message, strlen(fresh.message) + 1);
    return status;
}

Status fail_within(Error *error, Status status, const char *format, ...) {
    char context[sizeof error->message / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    return fail(error, status, "%s: %s", context, error->message);
}

// Preloaded into the program, this numbers the calls that change files and spoils one of them.
//
//   FAULT_AT     the number of the call, from 1
//   FAULT        once: it fails. lasting: so do all after it. kill, interrupt: SIGKILL or SIGINT
//                comes before it. truncate: the file FAULT_FILE is emptied before it
//   FAULT_LOG    gets a line for each call, and "fault" before the one that is spoilt
//   FAULT_PLAIN  the file system has no O_TMPFILE, no links and no copy_file_range
//   FAULT_BUSY   an hour passes between any two looks at the clock
#undef _FORTIFY_SOURCE // It would define `open` in the header.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

static bool is_set(const char *name, const char *wanted) {
    const char *value = getenv(name);
    return value && (wanted ? strcmp(value, wanted) == 0 : *value != '\0');
}

static void record(const char *call, const char *subject) {
    char line[4200];
    int length = snprintf(line, sizeof line, "%s %.4096s\n", call, subject);
    long log =
        syscall(SYS_openat, AT_FDCWD, getenv("FAULT_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0666);
    syscall(SYS_write, log, line, length);
    syscall(SYS_close, log);
}

static bool fails(const char *call, const char *subject) {
    static _Atomic long calls;
    const char *chosen = getenv("FAULT_AT");
    long number = ++calls, at = chosen ? strtol(chosen, NULL, 10) : 0;
    if (number == at) {
        record("fault", call);
        if (is_set("FAULT", "kill") || is_set("FAULT", "interrupt"))
            raise(is_set("FAULT", "kill") ? SIGKILL : SIGINT);
        if (is_set("FAULT", "truncate"))
            syscall(SYS_truncate, getenv("FAULT_FILE"), 0);
    }
    record(call, subject);
    errno = EIO;
    return is_set("FAULT", "once") ? number == at : is_set("FAULT", "lasting") && number >= at;
}

static bool is_lacking(bool used) {
    errno = EOPNOTSUPP;
    return used && is_set("FAULT_PLAIN", NULL);
}

int open(const char *path, int flags, ...) {
    bool unnamed = (flags & O_TMPFILE) == O_TMPFILE, creates = unnamed || flags & O_CREAT;
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = creates ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (is_lacking(unnamed) || (creates && fails("create", path)))
        return -1;
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

ssize_t write(int descriptor, const void *bytes, size_t length) {
    if (descriptor > STDERR_FILENO && fails("write", ""))
        return -1;
    return syscall(SYS_write, descriptor, bytes, length);
}

ssize_t copy_file_range(int from, off_t *start, int to, off_t *at, size_t length, unsigned flags) {
    if (is_lacking(true) || fails("copy", ""))
        return -1;
    return syscall(SYS_copy_file_range, from, start, to, at, length, flags);
}

// The log tells files apart by their size. No test cuts the power, so none waits for the disk.
int fsync(int descriptor) {
    struct stat facts;
    char subject[32] = "folder";
    if (fstat(descriptor, &facts) == 0 && !S_ISDIR(facts.st_mode))
        snprintf(subject, sizeof subject, "%lld", (long long)facts.st_size);
    return fails("sync", subject) ? -1 : 0;
}

int close(int descriptor) {
    int result = (int)syscall(SYS_close, descriptor);
    return fails("close", "") ? -1 : result;
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    if (is_lacking(true) || fails("link", to))
        return -1;
    return (int)syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

int rename(const char *from, const char *to) {
    return fails("rename", to) ? -1 : (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    static _Atomic long hours;
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_MONOTONIC && is_set("FAULT_BUSY", NULL))
        now->tv_sec += 3600 * ++hours;
    return result;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

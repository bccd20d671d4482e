#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

enum { BUFFER_SIZE = 64 << 10, DEEPEST_FOLDER = 32 };

static Status cannot_read(Error *error, int cause) {
    return fail(error, STATUS_INVALID, "cannot read the file: %s", strerror(cause));
}

static Status cannot_write(Error *error, const char *path, int cause) {
    return fail(error, STATUS_INVALID, "cannot write %s: %s", path, strerror(cause));
}

Status file_map(const char *path, MappedFile *file, Error *error) {
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return cannot_read(error, errno);
    struct stat facts;
    const void *bytes = "";
    Status status = STATUS_OK;
    if (fstat(descriptor, &facts) != 0)
        status = cannot_read(error, errno);
    else if (S_ISDIR(facts.st_mode))
        status = cannot_read(error, EISDIR);
    else if (!S_ISREG(facts.st_mode))
        status = fail(error, STATUS_INVALID, "cannot read the file: it is not a regular file");
    else if (facts.st_size > 0)
        bytes = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        status = cannot_read(error, errno);
    if (status == STATUS_OK)
        *file = (MappedFile){bytes, (size_t)facts.st_size, descriptor};
    else
        close(descriptor);
    return status;
}

void file_unmap(MappedFile *file) {
    if (!file->bytes)
        return;
    if (file->length)
        munmap((void *)file->bytes, file->length);
    close(file->descriptor);
    *file = (MappedFile){0};
}

Status file_read(Arena *arena, const char *path, char **bytes, size_t *length, Error *error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return cannot_read(error, errno);
    struct stat facts;
    size_t capacity = fstat(descriptor, &facts) == 0 ? (size_t)facts.st_size + 2 : 2, filled = 0;
    char *data = arena_try(arena, capacity);
    ssize_t got = 0;
    while (data && (got = read(descriptor, data + filled, capacity - filled - 1)) > 0) {
        filled += (size_t)got;
        if (filled + 1 == capacity) {
            char *larger = capacity < INT32_MAX ? arena_try(arena, capacity *= 4) : NULL;
            data = larger ? memcpy(larger, data, filled) : NULL;
        }
    }
    int cause = data ? errno : EFBIG;
    close(descriptor);
    if (!data || got < 0)
        return cannot_read(error, cause);
    data[filled] = '\0';
    *bytes = data;
    *length = filled;
    return STATUS_OK;
}

// Beside the target, since a rename cannot cross file systems.
static void open_temporary(Arena *arena, Output *output) {
    for (int attempt = 0; attempt < 100; attempt++) {
        output->temporary =
            arena_format(arena, "%s.%d-%d.partial", output->path, getpid(), attempt);
        output->descriptor = open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (output->descriptor >= 0 || errno != EEXIST)
            return;
    }
}

Status output_open(Arena *arena, const char *path, Output *output, Error *error) {
    *output = (Output){.path = path, .buffer = arena_alloc(arena, BUFFER_SIZE, 1)};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    char resolved[PATH_MAX];
    if (exists && !S_ISREG(old.st_mode)) {
        output->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        if (exists && realpath(path, resolved)) // A link stays a link.
            output->path = arena_string(arena, resolved, strlen(resolved));
        open_temporary(arena, output);
        if (exists && output->descriptor >= 0)
            fchmod(output->descriptor, old.st_mode & 0777);
    }
    return output->descriptor < 0 ? cannot_write(error, path, errno) : STATUS_OK;
}

static void write_through(Output *output, const char *bytes, size_t length) {
    while (length && !output->failure) {
        ssize_t written = write(output->descriptor, bytes, length);
        if (written >= 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (errno != EINTR) {
            output->failure = errno;
        }
    }
}

static void drain(Output *output) {
    write_through(output, output->buffer, output->buffered);
    output->buffered = 0;
}

void output_write(Output *output, const void *bytes, size_t length) {
    if (output->buffered + length > BUFFER_SIZE)
        drain(output);
    if (length > BUFFER_SIZE) {
        write_through(output, bytes, length);
    } else if (length) {
        memcpy(output->buffer + output->buffered, bytes, length);
        output->buffered += length;
    }
}

void output_copy(Output *output, const MappedFile *file, size_t offset, size_t length) {
    drain(output);
    off_t position = (off_t)offset;
    ssize_t moved = 0;
    while (length && !output->failure &&
           (moved = copy_file_range(file->descriptor, &position, output->descriptor, NULL, length,
                                    0)) > 0)
        length -= (size_t)moved;
    // The kernel does not copy between all kinds of file.
    while (length && !output->failure) {
        moved = pread(file->descriptor, output->buffer, length < BUFFER_SIZE ? length : BUFFER_SIZE,
                      position);
        if (moved <= 0) {
            output->failure = moved < 0 ? errno : EIO;
            return;
        }
        write_through(output, output->buffer, (size_t)moved);
        position += moved;
        length -= (size_t)moved;
    }
}

Status output_flush(Output *output, Error *error) {
    drain(output);
    return output->failure ? cannot_write(error, output->path, output->failure) : STATUS_OK;
}

Status output_commit(Output *output, Error *error) {
    drain(output);
    if (close(output->descriptor) != 0 && !output->failure)
        output->failure = errno;
    output->descriptor = -1;
    if (!output->failure && output->temporary && rename(output->temporary, output->path) != 0)
        output->failure = errno;
    if (output->failure) {
        output_discard(output);
        return cannot_write(error, output->path, output->failure);
    }
    output->temporary = NULL;
    return STATUS_OK;
}

void output_discard(Output *output) {
    if (output->descriptor >= 0)
        close(output->descriptor);
    if (output->temporary)
        unlink(output->temporary);
    output->descriptor = -1;
    output->temporary = NULL;
}

Status file_write(const char *path, const void *bytes, size_t length, Error *error) {
    Arena arena = {0};
    Output output;
    Status status = output_open(&arena, path, &output, error);
    if (status == STATUS_OK) {
        output_write(&output, bytes, length);
        status = output_commit(&output, error);
    }
    arena_free(&arena);
    return status;
}

bool folder_exists(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

Status folder_make(const char *path, Error *error) {
    char prefix[PATH_MAX];
    size_t length = strlen(path);
    int cause = length == 0 ? ENOENT : length >= sizeof prefix ? ENAMETOOLONG : 0;
    for (size_t end = 1; end <= length && !cause; end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        memcpy(prefix, path, end);
        prefix[end] = '\0';
        int failure = mkdir(prefix, 0777) == 0 ? 0 : errno;
        cause = folder_exists(prefix) ? 0 : failure;
    }
    if (cause)
        return fail(error, STATUS_INVALID, "cannot make the folder %s: %s", path, strerror(cause));
    return STATUS_OK;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static Status find_below(Arena *arena, const char *path, const char *suffix, int depth,
                         PathList *found, Error *error) {
    DIR *folder = depth < DEEPEST_FOLDER ? opendir(path) : NULL;
    if (!folder)
        return fail(error, STATUS_INVALID, "cannot read the folder %s: %s", path,
                    strerror(depth < DEEPEST_FOLDER ? errno : ELOOP));
    const char *separator = string_ends_with(path, "/") ? "" : "/";
    PathList entries = {0};
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            PUSH(arena, entries, arena_format(arena, "%s%s%s", path, separator, entry->d_name));
    closedir(folder);
    if (entries.count)
        qsort(entries.items, (size_t)entries.count, sizeof *entries.items, compare_paths);
    for (int i = 0; i < entries.count; i++) {
        if (folder_exists(entries.items[i]))
            TRY(find_below(arena, entries.items[i], suffix, depth + 1, found, error));
        else if (string_ends_with(entries.items[i], suffix))
            PUSH(arena, *found, entries.items[i]);
    }
    return STATUS_OK;
}

Status file_find(Arena *arena, const char *path, const char *suffix, PathList *found,
                 Error *error) {
    if (folder_exists(path))
        return find_below(arena, path, suffix, 0, found, error);
    if (access(path, F_OK) != 0)
        return cannot_read(error, errno);
    PUSH(arena, *found, path);
    return STATUS_OK;
}

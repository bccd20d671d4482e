#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/guard.h"
#include "base/text.h"

enum { DEEPEST_FOLDER = 32, MOST_LINKS = 40 };

static Status cannot_read(Error *error, int cause) {
    return fail(error, STATUS_INVALID, "cannot read the file: %s", strerror(cause));
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_folder(Arena *arena, const char *path) {
    size_t length = (size_t)(path_name(path) - path);
    return length ? arena_string(arena, path, length) : "./";
}

const char *path_of_temporary_folder(void) {
    const char *stated = getenv("TMPDIR");
    return stated && *stated ? stated : "/tmp";
}

int path_descriptor(const char *path) {
    Arena arena = {0};
    long descriptor = -1;
    for (int links = 0; links < MOST_LINKS; links++) {
        const char *folder = path_folder(&arena, path), *name = path_name(path);
        if (string_equal(folder, "/dev/fd/") || string_equal(folder, "/proc/self/fd/")) {
            if (*name && !name[strspn(name, "0123456789")])
                descriptor = strtol(name, NULL, 10);
            break;
        }
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof target);
        if (length <= 0)
            break;
        path = arena_format(&arena, "%s%.*s", *target == '/' ? "" : folder, (int)length, target);
    }
    arena_free(&arena);
    return descriptor <= INT_MAX ? (int)descriptor : -1;
}

bool file_is_stream(const char *path) {
    struct stat facts;
    return path_descriptor(path) >= 0 ||
           (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode) && !S_ISDIR(facts.st_mode));
}

int file_open(const char *path, int flags) {
    int descriptor = path_descriptor(path);
    return descriptor >= 0 ? fcntl(descriptor, F_DUPFD_CLOEXEC, 0) : open(path, flags | O_CLOEXEC);
}

static void release_mapping(void *file) {
    file_unmap(file);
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
    if (status != STATUS_OK) {
        close(descriptor);
        return status;
    }
    *file = (MappedFile){bytes, (size_t)facts.st_size, descriptor, facts.st_mtim};
    guard_hold(release_mapping, file);
    return STATUS_OK;
}

bool file_map_scratch(size_t length, MappedFile *file) {
    int descriptor =
        open(path_of_temporary_folder(), O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, S_IRUSR);
    if (descriptor < 0)
        return false;
    const void *bytes = mmap(NULL, length, PROT_READ, MAP_SHARED, descriptor, 0);
    if (bytes == MAP_FAILED) {
        close(descriptor);
        return false;
    }
    *file = (MappedFile){bytes, length, .descriptor = descriptor};
    guard_hold(release_mapping, file);
    return true;
}

bool file_write_at(const MappedFile *file, size_t offset, const void *bytes, size_t length) {
    return offset <= file->length && length <= file->length - offset &&
           pwrite(file->descriptor, bytes, length, (off_t)offset) == (ssize_t)length;
}

void file_release_pages(const MappedFile *file) {
    madvise((void *)file->bytes, file->length, MADV_DONTNEED);
}

bool file_has_changed(const MappedFile *file) {
    struct stat facts;
    return file->descriptor >= 0 && fstat(file->descriptor, &facts) == 0 &&
           ((size_t)facts.st_size != file->length ||
            facts.st_mtim.tv_sec != file->modified.tv_sec ||
            facts.st_mtim.tv_nsec != file->modified.tv_nsec);
}

void file_unmap(MappedFile *file) {
    if (!file->bytes)
        return;
    guard_drop(file);
    if (file->length)
        munmap((void *)file->bytes, file->length);
    close(file->descriptor);
    *file = (MappedFile){0};
}

Status file_read(Arena *arena, const char *path, char **bytes, size_t *length, Error *error) {
    int descriptor = file_open(path, O_RDONLY);
    if (descriptor < 0)
        return cannot_read(error, errno);
    guard_hold_descriptor(&descriptor);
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
    guard_drop(&descriptor);
    close(descriptor);
    if (!data || got < 0)
        return cannot_read(error, cause);
    data[filled] = '\0';
    *bytes = data;
    *length = filled;
    return STATUS_OK;
}

bool folder_exists(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path), wanted = strlen(suffix);
    return length >= wanted && strcasecmp(path + length - wanted, suffix) == 0;
}

static void release_folder(void *folder) {
    closedir(folder);
}

bool folder_list(Arena *arena, const char *path, PathList *entries) {
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    guard_hold(release_folder, folder);
    const char *separator = string_ends_with(path, "/") ? "" : "/";
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            PUSH(arena, *entries, arena_format(arena, "%s%s%s", path, separator, entry->d_name));
    guard_drop(folder);
    closedir(folder);
    return true;
}

static Status find_below(Arena *arena, const char *path, const char *suffix, int depth,
                         PathList *found, Error *error) {
    PathList entries = {0};
    if (depth >= DEEPEST_FOLDER || !folder_list(arena, path, &entries))
        return fail(error, STATUS_INVALID, "cannot read the folder %s: %s", path,
                    strerror(depth < DEEPEST_FOLDER ? errno : ELOOP));
    if (entries.count)
        qsort(entries.items, (size_t)entries.count, sizeof *entries.items, compare_paths);
    for (int i = 0; i < entries.count; i++) {
        if (folder_exists(entries.items[i]))
            TRY(find_below(arena, entries.items[i], suffix, depth + 1, found, error));
        else if (has_suffix(entries.items[i], suffix))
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

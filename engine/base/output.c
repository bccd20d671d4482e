// A file is written where nobody can see it, synced, and then renamed over the old one; last, its
// folder is synced, which makes the rename last. The rename is the one step that changes what a
// reader finds, and all that it points to is on disk by then.
//
// Until it is whole the file has no name at all (O_TMPFILE), so that even a killed run leaves
// nothing. Where the file system cannot do that, it is called *.partial from the start.
//
// A model and its weights are two files, and no call renames two at once. So the weights never
// replace anything: they take a free name, and the rename of the graph that holds that name commits
// both. Until then their writer locks them, so that a second run with the same weights does not
// come to rely on a file that a failure would take back.
//
// A large file is written in whole blocks at aligned places, which the kernel caches in large
// pages, and the disk is set to work on each stretch at once. Little is then left for the sync.
#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/guard.h"

enum { BUFFER_SIZE = 512 << 10 }; // It stays in the processor's cache.
enum { STRETCH = 2 << 20, DISK_BLOCK = 4096, NAMES_TRIED = 100 };

// Takes the result of a system call, and keeps the first failure.
static bool succeeded(Output *output, ssize_t result) {
    if (result < 0 && !output->failure)
        output->failure = errno;
    return result >= 0;
}

static const Interrupts *interrupts_of(const Output *output) {
    return output->files && !output->is_stream ? output->files->interrupts : NULL;
}

static bool is_sound(Output *output) {
    guard_poll();
    if (!output->failure && interrupts_of(output) && interrupts_of(output)->pending())
        output->failure = EINTR;
    return !output->failure;
}

static Status cannot_write(Error *error, const char *path, int cause) {
    return fail(error, STATUS_INVALID, "cannot write %s: %s", path, strerror(cause));
}

static Status outcome(const Output *output, Error *error) {
    return output->failure ? cannot_write(error, output->path, output->failure) : STATUS_OK;
}

// ---- Syncing. Each returns as a system call does.

// EINVAL means a file system that has nothing to sync.
static int sync_file(const RunFiles *files, int descriptor) {
    return (files && files->transient) || fsync(descriptor) == 0 || errno == EINVAL ? 0 : -1;
}

static int sync_folder(const RunFiles *files, const char *path) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) // One that may be written and not read cannot be synced.
        return errno == EACCES ? 0 : -1;
    int result = sync_file(files, descriptor), cause = errno;
    close(descriptor);
    errno = cause;
    return result;
}

// It allocates nothing, so no work is stopped between committing a graph and keeping its weights.
static void sync_name(Output *output) {
    if (!output->failure && !output->unsynced)
        succeeded(output, sync_folder(output->files, output->folder));
}

void output_skip_sync_if_new(Output *output) {
    output->unsynced = lstat(output->path, &(struct stat){0}) != 0 && errno == ENOENT;
}

static bool will_sync(const Output *output) {
    return !output->is_stream && !output->unsynced && !(output->files && output->files->transient);
}

// ---- Opening

static const char *descriptor_path(const Output *output) {
    return arena_format(output->arena, "/proc/self/fd/%d", output->descriptor);
}

static int link_as(const Output *output, const char *path) {
    return linkat(AT_FDCWD, descriptor_path(output), AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

static int create(const char *path, mode_t mode) {
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

// Names the open file, or creates one if there is none.
static void take_temporary_name(Output *output, mode_t mode) {
    const char *name = NULL;
    int result = -1;
    for (int attempt = 0; attempt < NAMES_TRIED; attempt++) {
        name = arena_format(output->arena, "%srewrite-%d-%" PRIx64 ".partial", output->folder,
                            getpid(), hash_string(output->path) + (uint64_t)attempt);
        result = output->descriptor >= 0 ? link_as(output, name)
                                         : (output->descriptor = create(name, mode));
        if (result >= 0 || errno != EEXIST)
            break;
    }
    if (succeeded(output, result))
        output->provisional = name;
}

// The owner and the group are the old file's where that is permitted. What a group was allowed
// does not pass to another group.
static void set_access(Output *output, const struct stat *old, mode_t mode) {
    struct stat made;
    if (!succeeded(output, fstat(output->descriptor, &made)))
        return;
    const RunFiles *files = output->files;
    gid_t group = files && files->has_group ? files->group : old ? old->st_gid : made.st_gid;
    mode = old ? mode : made.st_mode & ACCESSPERMS;
    bool in_group = group == made.st_gid || fchown(output->descriptor, (uid_t)-1, group) == 0;
    if (!in_group || (old && old->st_gid != group))
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    // Some file systems have one mode for all files, and refuse to change it.
    if (mode != (made.st_mode & ACCESSPERMS) && fchmod(output->descriptor, mode) != 0 &&
        errno != EPERM && errno != ENOTSUP)
        succeeded(output, -1);
    if (old && old->st_uid != made.st_uid && fchown(output->descriptor, old->st_uid, (gid_t)-1))
        return; // Only root can give a file away.
}

static void open_temporary(Output *output, const struct stat *old) {
    mode_t mode = (old ? old->st_mode & ACCESSPERMS : DEFFILEMODE) &
                  ~(output->files ? output->files->withheld : 0);
    if (access("/proc/self/fd", F_OK) == 0) // link_as needs it.
        output->descriptor = open(output->folder, O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
    if (output->descriptor < 0)
        take_temporary_name(output, mode);
    if (!output->failure)
        set_access(output, old, mode);
}

static void release(void *output) {
    output_close(output);
}

Status output_open(Arena *arena, const RunFiles *files, const char *path, InputKind replaceable,
                   Output *output, Error *error) {
    struct stat old;
    bool exists = stat(path, &old) == 0;
    *output = (Output){arena,
                       files,
                       path,
                       path_folder(arena, path),
                       .descriptor = -1,
                       .is_stream = file_is_stream(path)};
    TRY(run_files_check_output(files, path, output->is_stream ? 0 : replaceable, error));
    if (exists && S_ISDIR(old.st_mode))
        return cannot_write(error, path, EISDIR);
    if (interrupts_of(output))
        interrupts_of(output)->defer();
    guard_hold(release, output);
    if (output->is_stream)
        succeeded(output, output->descriptor = file_open(path, O_WRONLY));
    else if (is_sound(output))
        open_temporary(output, exists ? &old : NULL);
    if (output->failure)
        output_close(output);
    return outcome(output, error);
}

void output_close(Output *output) {
    guard_drop(output);
    if (output->provisional) // First, since closing lets go of the lock.
        unlink(output->provisional);
    if (output->descriptor >= 0)
        close(output->descriptor);
    if (interrupts_of(output))
        interrupts_of(output)->allow();
}

// ---- Writing

static size_t at_most(size_t length, size_t limit) {
    return length < limit ? length : limit;
}

// These two only give hints. If something is wrong, writing or syncing will say so. A file that is
// not synced reserves nothing, or ext4 would not write it out when the user moves it over another.
void output_expect(Output *output, size_t length) {
    if (will_sync(output) && length >= STRETCH)
        fallocate(output->descriptor, FALLOC_FL_KEEP_SIZE, 0, (off_t)length);
}

static void note_written(Output *output, size_t length) {
    size_t start = output->written / STRETCH * STRETCH;
    output->written += length;
    size_t end = output->written / STRETCH * STRETCH;
    if (end > start && will_sync(output))
        sync_file_range(output->descriptor, (off_t)start, (off_t)(end - start),
                        SYNC_FILE_RANGE_WRITE);
}

static void write_through(Output *output, const char *bytes, size_t length) {
    while (length && is_sound(output)) {
        ssize_t written = write(output->descriptor, bytes, at_most(length, STRETCH));
        if ((written >= 0 || errno != EINTR) && succeeded(output, written)) {
            bytes += written;
            length -= (size_t)written;
            note_written(output, (size_t)written);
        }
    }
}

static char *buffer_of(Output *output) {
    if (!output->buffer)
        output->buffer = arena_take(output->arena, BUFFER_SIZE, 1);
    return output->buffer;
}

static void drain(Output *output) {
    write_through(output, output->buffer, output->buffered);
    output->buffered = 0;
}

// How much the buffer can take before the file reaches the end of a block.
static size_t room(const Output *output) {
    return BUFFER_SIZE - (output->written + output->buffered) % BUFFER_SIZE;
}

static void note_buffered(Output *output, size_t length) {
    output->buffered += length;
    if (room(output) == BUFFER_SIZE)
        drain(output);
}

void output_write(Output *output, const void *bytes, size_t length) {
    for (size_t done = 0, part; done < length && !output->failure; done += part) {
        const char *next = (const char *)bytes + done;
        part = at_most(length - done, room(output));
        if (part == BUFFER_SIZE) {
            write_through(output, next, part);
        } else {
            memcpy(buffer_of(output) + output->buffered, next, part);
            note_buffered(output, part);
        }
    }
}

// Fills a buffer, or as much of it as is left before `end`, and returns how much; 0 on failure.
static size_t read_block(Output *output, int descriptor, char *buffer, off_t start, off_t end) {
    size_t length = at_most((size_t)(end - start), BUFFER_SIZE), done = 0;
    while (done < length && is_sound(output)) {
        ssize_t got = pread(descriptor, buffer + done, length - done, start + (off_t)done);
        if (got == 0)
            output->failure = EIO;
        else if (succeeded(output, got))
            done += (size_t)got;
    }
    return output->failure ? 0 : length;
}

// Stops early where the kernel cannot copy between the two kinds of file.
static void copy_in_kernel(Output *output, int descriptor, off_t *at, off_t end) {
    drain(output);
    while (*at < end && is_sound(output)) {
        size_t length = at_most((size_t)(end - *at), STRETCH - output->written % STRETCH);
        ssize_t copied = copy_file_range(descriptor, at, output->descriptor, NULL, length, 0);
        if (copied <= 0)
            break;
        note_written(output, (size_t)copied);
    }
}

// The kernel may share whole blocks between files. Any other range takes it twice as long to copy
// as going through the buffer does.
void output_copy(Output *output, const MappedFile *file, size_t offset, size_t length) {
    off_t at = (off_t)offset, end = (off_t)(offset + length);
    if (offset % DISK_BLOCK == 0 && (output->written + output->buffered) % DISK_BLOCK == 0)
        copy_in_kernel(output, file->descriptor, &at, end);
    while (at < end && !output->failure) {
        off_t stop = at + (off_t)at_most((size_t)(end - at), room(output));
        char *buffer = buffer_of(output) + output->buffered;
        note_buffered(output, read_block(output, file->descriptor, buffer, at, stop));
        at = stop;
    }
}

// ---- Committing

// Leaves the file closed and synced, under a temporary name.
static void seal(Output *output) {
    drain(output);
    if (output->unsynced) // Another may have taken the name meanwhile.
        output_skip_sync_if_new(output);
    if (will_sync(output) && is_sound(output))
        succeeded(output, sync_file(output->files, output->descriptor));
    if (!output->is_stream && is_sound(output) && !output->provisional)
        take_temporary_name(output, 0);
    succeeded(output, close(output->descriptor));
    output->descriptor = -1;
}

static void put_in_place(Output *output) {
    if (!output->is_stream && succeeded(output, rename(output->provisional, output->path))) {
        output->provisional = NULL;
        output->committed = true;
    }
}

Status output_commit(Output *output, Error *error) {
    seal(output);
    if (is_sound(output))
        put_in_place(output);
    if (output->committed)
        sync_name(output);
    return outcome(output, error);
}

static uint64_t hash_contents(Output *output, off_t size) {
    enum { HASHED_AT_ONCE = 64 << 10 }; // The names of data files depend on it.
    uint64_t hash = 0;
    char *buffer = buffer_of(output);
    for (off_t at = 0; at < size && !output->failure; at += BUFFER_SIZE) {
        size_t length = read_block(output, output->descriptor, buffer, at, size);
        for (size_t done = 0; done < length; done += HASHED_AT_ONCE)
            hash = hash_bytes(hash, buffer + done, at_most(length - done, HASHED_AT_ONCE));
    }
    return hash;
}

static bool has_same_bytes(Output *output, int other, off_t size) {
    char *ours = buffer_of(output), *theirs = arena_take(output->arena, BUFFER_SIZE, 1);
    for (off_t at = 0; at < size && !output->failure; at += BUFFER_SIZE) {
        read_block(output, output->descriptor, ours, at, size);
        if (memcmp(ours, theirs, read_block(output, other, theirs, at, size)) != 0)
            return false;
    }
    return !output->failure;
}

// Whether the file at the path can stand for this one. A link cannot: runtimes refuse most.
static bool reuse(Output *output, off_t size) {
    struct stat named, opened;
    if (lstat(output->path, &named) != 0 || !S_ISREG(named.st_mode) || named.st_size != size)
        return false;
    int other = open(output->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (other < 0)
        return false;
    guard_hold_descriptor(&other);
    while (flock(other, LOCK_SH) != 0 && errno == EINTR && is_sound(output))
        continue;
    bool same = fstat(other, &opened) == 0 && lstat(output->path, &named) == 0 &&
                named.st_ino == opened.st_ino && opened.st_size == size &&
                has_same_bytes(output, other, size);
    if (same)
        succeeded(output, sync_file(output->files, other));
    guard_drop(&other);
    close(other);
    return same;
}

// Gives the file its path, if that is free.
static bool claim(Output *output) {
    struct stat facts;
    if (lstat(output->path, &facts) == 0 || run_files_find(output->files, output->path) ||
        !succeeded(output, sync_file(output->files, output->descriptor)))
        return false;
    bool locked = flock(output->descriptor, LOCK_EX) == 0;
    // A file system without O_TMPFILE may have no links either. An empty file holds the name there.
    int result = output->provisional ? create(output->path, 0) : link_as(output, output->path);
    if ((result < 0 && errno == EEXIST) || !succeeded(output, result))
        return false;
    if (output->provisional) {
        close(result);
        if (!succeeded(output, rename(output->provisional, output->path))) {
            unlink(output->path);
            return false;
        }
    }
    output->provisional = locked ? output->path : NULL;
    return true;
}

Status output_commit_beside(Output *output, const char *ending, Error *error) {
    const char *stem = output->path;
    output->path = arena_format(output->arena, "%s.%s", stem, ending);
    drain(output);
    off_t size = lseek(output->descriptor, 0, SEEK_CUR);
    succeeded(output, size);
    uint64_t hash = 0;
    for (int tried = 0; is_sound(output) && !claim(output) && !reuse(output, size); tried++) {
        hash = tried ? hash + 1 : hash_contents(output, size);
        if (tried == NAMES_TRIED)
            output->failure = EEXIST;
        if (!output->failure)
            output->path = arena_format(output->arena, "%s.%016" PRIx64 ".%s", stem, hash, ending);
    }
    sync_name(output);
    return outcome(output, error);
}

void output_keep(Output *output) {
    if (output->provisional == output->path)
        output->provisional = NULL;
}

Status file_write(const RunFiles *files, const char *path, const void *bytes, size_t length,
                  Error *error) {
    Arena arena = {0};
    Output output;
    Status status = output_open(&arena, files, path, 0, &output, error);
    if (status == STATUS_OK) {
        write_through(&output, bytes, length);
        status = output_commit(&output, error);
        output_close(&output);
    }
    arena_free(&arena);
    return status;
}

// ---- Sets

// Like mkdir -p.
static Status make_folder(Arena *arena, const RunFiles *files, const char *path, Error *error) {
    size_t length = strlen(path);
    int cause = length == 0 ? ENOENT : 0;
    for (size_t end = 1; end <= length && !cause; end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        const char *prefix = arena_string(arena, path, end);
        if (mkdir(prefix, ACCESSPERMS) == 0) {
            cause = sync_folder(files, path_folder(arena, prefix)) == 0 ? 0 : errno;
        } else {
            int failure = errno;
            cause = folder_exists(prefix) ? 0 : failure;
        }
    }
    if (cause)
        return fail(error, STATUS_INVALID, "cannot make the folder %s: %s", path, strerror(cause));
    return STATUS_OK;
}

Status output_set_start(const RunFiles *files, const char *folder, const char *members,
                        OutputSet *set, Error *error) {
    *set = (OutputSet){.files = files, .folder = folder, .members = members};
    Status status = make_folder(&set->arena, files, folder, error);
    arena_free(&set->arena);
    return status;
}

Status output_set_add(OutputSet *set, const char *name, const void *bytes, size_t length,
                      Error *error) {
    Output *output = NEW(&set->arena, Output);
    const char *path = arena_format(&set->arena, "%s/%s", set->folder, name);
    TRY(output_open(&set->arena, set->files, path, 0, output, error));
    write_through(output, bytes, length);
    seal(output);
    PUSH(&set->arena, set->outputs, output);
    return outcome(output, error);
}

static Status remove_earlier(OutputSet *set, Error *error) {
    PathList entries = {0}, earlier = {0};
    if (!folder_list(&set->arena, set->folder, &entries))
        return cannot_write(error, set->folder, errno);
    for (int i = 0; i < entries.count; i++) {
        const char *path = entries.items[i];
        if (fnmatch(set->members, path_name(path), FNM_EXTMATCH) == 0 && !file_is_stream(path) &&
            !run_files_find(set->files, path))
            PUSH(&set->arena, earlier, path);
    }
    for (int i = 0; i < earlier.count; i++)
        if (unlink(earlier.items[i]) != 0 && errno != ENOENT)
            return fail(error, STATUS_INVALID, "cannot remove %s: %s", earlier.items[i],
                        strerror(errno));
    return STATUS_OK;
}

static Status commit_set(OutputSet *set, Error *error) {
    TRY(remove_earlier(set, error));
    for (int i = 0; i < set->outputs.count; i++) {
        put_in_place(set->outputs.items[i]);
        TRY(outcome(set->outputs.items[i], error));
    }
    return sync_folder(set->files, set->folder) == 0 ? STATUS_OK
                                                     : cannot_write(error, set->folder, errno);
}

Status output_set_finish(OutputSet *set, Status status, Error *error) {
    if (status == STATUS_OK)
        status = commit_set(set, error);
    for (int i = 0; i < set->outputs.count; i++)
        output_close(set->outputs.items[i]);
    arena_free(&set->arena);
    return status;
}

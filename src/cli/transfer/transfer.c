#include "cli/transfer/transfer.h"

#include <libgen.h>
#include <poll.h>
#include <signal.h>

#include "cli/client/references.h"
#include "cli/terminal/signals.h"
#include "cli/transfer/tar.h"
#include "lib/base/thread.h"
#include "lib/base/utf8.h"
#include "protocol/api/files.h"
#include "protocol/reasons.h"

#define PIPE_SIZE ((int)MIB)
#define LINK_LIMIT 40
#define SIGNAL_CHECK_MS 100
#define FULL_PERMISSIONS 0777

/* libcurl and libarchive each run a loop of their own, so the archive gets a thread and a pipe. */
struct archiver {
    pthread_t thread;
    bool is_running;
    int folder;
    bool packs;
    bool with_own_entry;
    int own_end;
    int result;
    struct error err;
};

/* The local end of a request. */
struct stream {
    int fd;
    struct archiver *archiver; /* at the pipe's other end, or NULL */
};

static void *run_archiver(void *context)
{
    struct archiver *archiver = context;
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    archiver->result = archiver->packs
                           ? tar_pack(archiver->folder, archiver->with_own_entry, archiver->own_end,
                                      &archiver->err)
                           : tar_unpack(archiver->own_end, archiver->folder, &archiver->err);
    close_fd(&archiver->own_end);
    return NULL;
}

/* Returns the caller's end of the pipe. */
static int archiver_start(struct archiver *archiver, struct error *err)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "make a pipe");
    (void)fcntl(ends[0], F_SETPIPE_SZ, PIPE_SIZE);
    auto_fd int other_end = ends[!archiver->packs];
    archiver->own_end = ends[archiver->packs];

    int result = thread_start(run_archiver, archiver, &archiver->thread);
    if (result < 0) {
        close_fd(&archiver->own_end);
        return error_set(err, result, "start a thread");
    }
    archiver->is_running = true;
    return take_fd(&other_end);
}

static int archiver_finish(struct archiver *archiver, struct error *err)
{
    if (archiver->is_running)
        (void)pthread_join(archiver->thread, NULL);
    archiver->is_running = false;
    if (archiver->result < 0)
        *err = archiver->err;
    return archiver->result;
}

static int await_stream(const struct stream *stream, short events, struct error *err)
{
    if (errno == EAGAIN)
        (void)poll(&(struct pollfd){stream->fd, events}, 1, FOREVER);
    else if (errno != EINTR)
        return error_say(err, EIO, "%s: %s", events == POLLIN ? "read" : "write", strerror(errno));
    return signals_check(err);
}

static ssize_t read_body(void *context, void *into, size_t size, struct error *err)
{
    struct stream *stream = context;
    ssize_t count;

    /* A signal that came just before a blocking read would not interrupt it. */
    while (io_wait(stream->fd, POLLIN, deadline_after(SIGNAL_CHECK_MS)) == -ETIMEDOUT) {
        if (signals_check(err) < 0)
            return error_pass(err);
    }
    while ((count = read(stream->fd, into, size)) < 0) {
        if (await_stream(stream, POLLIN, err) < 0)
            return error_pass(err);
    }
    /* If packing failed, the request is aborted, so that the server does not take the archive for
     * complete. */
    return count == 0 && stream->archiver ? archiver_finish(stream->archiver, err) : count;
}

static int write_reply(void *context, struct bytes rest, struct error *err)
{
    struct stream *stream = context;

    while (rest.len) {
        ssize_t count = write(stream->fd, rest.ptr, rest.len);
        if (count >= 0)
            rest = bytes_of(rest.ptr + count, rest.len - count);
        else if (errno == EPIPE && stream->archiver) /* The unpacker has ended. */
            return archiver_finish(stream->archiver, err);
        else if (errno == EPIPE)
            return error_refuse(err, EPIPE, REASON_STDOUT_CLOSED, "nothing reads the output");
        else if (await_stream(stream, POLLOUT, err) < 0)
            return error_pass(err);
        if (signals_check(err) < 0)
            return error_pass(err);
    }
    return 0;
}

/* route is "content?" or "archive?", with any further query. */
static int call(struct client *client, bool uploads, const char *route,
                const struct guest_path *where, struct stream *stream, struct error *err)
{
    auto_free char *path = url_escaped(where->path);
    auto_free char *user = url_escaped(where->user ? where->user : "");
    auto_free char *target = text_format("%s/%s/files/%spath=%s%s%s", collection_of(where->sandbox),
                                         where->sandbox, route, path, *user ? "&user=" : "", user);
    struct request request = {uploads ? "PUT" : "GET",
                              target,
                              .single_try = true,
                              .read_body = uploads ? read_body : NULL,
                              .write_reply = uploads ? NULL : write_reply,
                              .context = stream};

    return client_send(client, &request, err);
}

static int call_with_archive(struct client *client, const struct guest_path *where,
                             struct archiver *archiver, struct error *err)
{
    struct stream stream = {archiver_start(archiver, err), archiver};
    struct error consequence;

    if (stream.fd < 0)
        return error_pass(err);
    int result = call(client, archiver->packs, "archive?", where, &stream, err);
    close_fd(&stream.fd);
    int finished = archiver_finish(archiver, result < 0 ? &consequence : err);
    return result < 0 ? result : finished;
}

static int stat_once(struct client *client, const struct guest_path *where, const char *path,
                     struct arena *arena, struct stat_view *ret, struct error *err)
{
    auto_free char *route =
        text_format("%s/%s/files:stat", collection_of(where->sandbox), where->sandbox);
    struct path_body body = {.path = path, .user = where->user};

    if (!text_is_utf8(path) || !text_is_utf8(where->user))
        return error_say(err, EINVAL, "a path or a user in a sandbox must be UTF-8");
    return client_call(client, &(struct request){"POST", route, path_body_message(&body)}, arena,
                       stat_view_target(ret), err);
}

struct guest_entry {
    bool is_folder;
    mode_t mode;
};

static char *link_destination(const char *link, const char *target)
{
    auto_free char *copy = text_copy(link);

    return *target == '/' ? text_copy(target) : text_format("%s/%s", dirname(copy), target);
}

/* A link counts as the file or folder that it leads to. */
static int stat_in_guest(struct client *client, const struct guest_path *where,
                         struct guest_entry *ret, struct error *err)
{
    auto_free char *path = text_copy(where->path);

    for (int links = 0; links < LINK_LIMIT; links++) {
        auto_arena struct arena arena = {0};
        struct stat_view status = {0};
        const struct file_view *entry = &status.entry;

        if (stat_once(client, where, path, &arena, &status, err) < 0)
            return error_pass(err);
        if (!text_equal(entry->file_type, "symlink")) {
            ret->is_folder = text_equal(entry->file_type, "directory");
            ret->mode = entry->mode & FULL_PERMISSIONS;
            return 0;
        }
        free(path);
        path = link_destination(entry->path, entry->symlink_target ? entry->symlink_target : "");
    }
    return error_set(err, ELOOP, "%s", where->path);
}

/* Returns the path that the source gets inside a folder. The name comes from the user, never from
 * the guest. "DIR/." stands for what DIR holds. */
static char *name_within(const char *folder, const char *source)
{
    auto_free char *copy = text_copy(source);
    const char *name = basename(copy);

    if (text_equal(name, ".") || text_equal(name, "..") || text_equal(name, "/"))
        return text_copy(folder);
    return text_format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

static bool ends_with_slash(const char *path)
{
    return *path && path[strlen(path) - 1] == '/';
}

int transfer_upload(struct client *client, const char *source, const struct guest_path *destination,
                    struct error *err)
{
    bool is_stdin = text_equal(source, "-");
    auto_fd int fd =
        is_stdin ? dup(STDIN_FILENO) : open(source, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    struct guest_entry there = {0};
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(err, errno, "read %s", source);
    int found = stat_in_guest(client, destination, &there, err);
    if (found < 0 && found != -ENOENT)
        return found;

    bool is_folder = S_ISDIR(status.st_mode);
    bool goes_inside = there.is_folder || (!is_folder && ends_with_slash(destination->path));
    if (is_folder && found == 0 && !there.is_folder)
        return error_say(err, ENOTDIR, "a folder cannot replace the file %s", destination->path);
    if (is_stdin && goes_inside)
        return error_say(err, EISDIR, "%s is a folder; name the file to write", destination->path);

    auto_free char *path =
        goes_inside ? name_within(destination->path, source) : text_copy(destination->path);
    struct guest_path target = {destination->sandbox, path, destination->user};
    if (is_folder) {
        /* A folder that is there already, such as /tmp, keeps its own mode. */
        struct archiver packer = {.folder = fd, .packs = true, .with_own_entry = found < 0};
        return call_with_archive(client, &target, &packer, err);
    }
    auto_free char *route =
        S_ISREG(status.st_mode) && !is_stdin
            ? text_format("content?parents=true&mode=%o&", status.st_mode & FULL_PERMISSIONS)
            : text_copy("content?parents=true&");
    return call(client, true, route, &target, &(struct stream){fd}, err);
}

static int download_folder(struct client *client, const struct guest_path *source, mode_t mode,
                           const char *path, struct error *err)
{
    bool is_new = mkdir(path, mode | S_IRWXU) == 0;

    if (!is_new && errno != EEXIST)
        return error_set(err, errno, "make the folder %s", path);
    auto_fd int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return error_set(err, errno, "open the folder %s", path);

    int result = call_with_archive(client, source, &(struct archiver){.folder = folder}, err);
    if (result < 0 && is_new)
        (void)rmdir(path);
    return result;
}

static int download_file(struct client *client, const struct guest_path *source, mode_t mode,
                         const char *path, struct error *err)
{
    auto_free char *for_folder = text_copy(path);
    auto_free char *for_name = text_copy(path);
    auto_fd int folder = open(dirname(for_folder), O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_draft struct draft draft = DRAFT_NONE;

    if (folder < 0)
        return error_set(err, errno, "write %s", path);
    if (draft_open(&draft, folder, mode, err) < 0)
        return error_wrap(err, "write %s", path);
    if (call(client, false, "content?", source, &(struct stream){draft.fd}, err) < 0)
        return error_pass(err);
    return draft_commit(&draft, basename(for_name), err);
}

/* Whether the path is such as /dev/null or a pipe, which must not be replaced by a file. Any link
 * outside /dev is replaced and not followed, since an earlier download may have left it. */
static bool is_stream(const char *path)
{
    struct stat status;

    if (text_equal(path, "-") || text_starts_with(path, "/dev/std") ||
        text_starts_with(path, "/dev/fd/"))
        return true;
    return lstat(path, &status) == 0 && (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode));
}

static int download_into(struct client *client, const struct guest_path *source, const char *path,
                         struct error *err)
{
    bool is_stdout = text_equal(path, "-") || text_equal(path, "/dev/stdout");
    auto_fd int fd = is_stdout ? dup(STDOUT_FILENO) : open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);

    if (fd < 0)
        return error_set(err, errno, "write %s", path);
    return call(client, false, "content?", source, &(struct stream){fd}, err);
}

int transfer_download(struct client *client, const struct guest_path *source,
                      const char *destination, struct error *err)
{
    struct guest_entry there = {0};
    struct stat status;

    if (stat_in_guest(client, source, &there, err) < 0)
        return error_pass(err);
    if (is_stream(destination))
        return there.is_folder ? error_say(err, EISDIR, "%s is a folder", source->path)
                               : download_into(client, source, destination, err);

    bool goes_inside = (stat(destination, &status) == 0 && S_ISDIR(status.st_mode)) ||
                       (!there.is_folder && ends_with_slash(destination));
    auto_free char *path =
        goes_inside ? name_within(destination, source->path) : text_copy(destination);
    if (!there.is_folder)
        return download_file(client, source, there.mode, path, err);
    /* An earlier download may have left a link of that name. */
    if (!text_equal(path, destination) && lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
        return error_say(err, ENOTDIR, "%s is a link here, and not a folder", path);
    return download_folder(client, source, there.mode, path, err);
}

int scratch_make(char **ret, struct error *err)
{
    const char *chosen = getenv("TMPDIR");
    auto_free char *path = text_format("%s/berth-XXXXXX", chosen && *chosen ? chosen : "/var/tmp");

    if (!mkdtemp(path))
        return error_set(err, errno, "make the folder %s (TMPDIR chooses another place)", path);
    *ret = take_pointer(path);
    return 0;
}

void scratch_remove(char **path)
{
    struct error ignored;

    if (*path)
        (void)tree_remove(AT_FDCWD, *path, &ignored);
    free(*path);
}

int transfer_between(struct client *client, const struct guest_path *source,
                     const struct guest_path *destination, struct error *err)
{
    auto_scratch char *scratch = NULL;

    if (scratch_make(&scratch, err) < 0)
        return error_pass(err);
    /* The copy keeps the guest's modes, whatever they would be on this host. */
    mode_t usual = umask(0);
    int result = transfer_download(client, source, scratch, err);
    umask(usual);

    auto_free char *copy = name_within(scratch, source->path);
    auto_free char *content = text_format("%s/.", scratch);
    return result < 0 ? result
                      : transfer_upload(client, text_equal(copy, scratch) ? content : copy,
                                        destination, err);
}

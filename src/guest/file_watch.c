#include "guest/file_watch.h"

#include <poll.h>
#include <sys/inotify.h>

#include "guest/file_draft.h"
#include "guest/file_entry.h"
#include "guest/file_request.h"
#include "guest/file_walk.h"
#include "guest/paths.h"
#include "protocol/reasons.h"

#define WATCHED_EVENTS                                                                             \
    (IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_EXCL_UNLINK | IN_ONLYDIR)
#define EVENTS_SIZE (16 * KIB)
/* How often a watch checks whether the host has closed its stream. */
#define CHECK_INTERVAL_MS 1000

struct watch {
    struct file_request request;
    int inotify;
    char **folders; /* their paths, by the number that inotify gave each */
    size_t count;
    uint32_t draft_cookie;
};

static void watch_free(struct watch *watch)
{
    while (watch->count)
        free(watch->folders[--watch->count]);
    free(watch->folders);
    close_fd(&watch->inotify);
    file_request_close(&watch->request);
}

static int add_folder(struct watch *watch, const char *path, struct error *err)
{
    int number = inotify_add_watch(watch->inotify, path, WATCHED_EVENTS);

    if (number < 0)
        return path_error(err, errno, "watch", path);
    for (; watch->count <= (size_t)number; watch->count++) {
        watch->folders = alloc_resize(watch->folders, watch->count + 1, sizeof(char *));
        watch->folders[watch->count] = NULL;
    }
    free(watch->folders[number]);
    watch->folders[number] = text_copy(path);
    return 0;
}

static int add_if_folder(void *watch, const struct walk_item *item, struct error *err)
{
    if (!S_ISDIR(item->status.st_mode))
        return WALK_PAST;
    return add_folder(watch, item->path, err) < 0 && err->code == ENOSPC ? error_pass(err)
                                                                         : WALK_INTO;
}

static int add_tree(struct watch *watch, const char *path, struct error *err)
{
    if (add_folder(watch, path, err) < 0)
        return error_pass(err);
    if (!fields_integer(watch->request.fields, FILE_RECURSIVE, false))
        return 0;
    return file_walk(path, &(struct walker){add_if_folder, NULL, watch, true}, err);
}

static int tell(struct watch *watch, const char *path, enum file_change change, struct error *err)
{
    const char *within = path + strlen(watch->request.path);
    auto_buffer struct buffer fields = {0};
    struct stat status;

    fields_add_text(&fields, FILE_CHANGED, within + strspn(within, "/"));
    fields_add_integer(&fields, FILE_CHANGE, change);
    if (fields_integer(watch->request.fields, FILE_DETAILED, false) && lstat(path, &status) == 0)
        file_entry_add(&fields, path, &status, NULL, true);
    return stream_send(watch->request.stream, MESSAGE_FIELDS, buffer_bytes(&fields), FOREVER, err);
}

/* An upload gets its name only when it is whole, by a link or a rename. This reports that as a
 * write. */
static int take_event(struct watch *watch, const struct inotify_event *event, struct error *err)
{
    struct stat status;

    if (event->mask & IN_Q_OVERFLOW)
        return error_refuse(err, EAGAIN, REASON_TOO_MANY,
                            "changes came faster than they were read");
    if (!event->len || (size_t)event->wd >= watch->count || !watch->folders[event->wd])
        return 0;
    if (text_starts_with(event->name, DRAFT_PREFIX)) {
        watch->draft_cookie = event->cookie;
        return 0;
    }

    auto_free char *path = text_format("%s/%s", watch->folders[event->wd], event->name);
    if (event->mask & IN_MOVED_TO && event->cookie == watch->draft_cookie)
        return tell(watch, path, FILE_MODIFIED, err);
    if (!(event->mask & (IN_CREATE | IN_MOVED_TO)))
        return tell(watch, path,
                    event->mask & IN_MODIFY       ? FILE_MODIFIED
                    : event->mask & IN_DELETE     ? FILE_REMOVED
                    : event->mask & IN_MOVED_FROM ? FILE_RENAMED
                                                  : FILE_MODE_CHANGED,
                    err);
    if (event->mask & IN_ISDIR && fields_integer(watch->request.fields, FILE_RECURSIVE, false) &&
        add_tree(watch, path, err) < 0 && err->code == ENOSPC)
        return error_pass(err);
    if (tell(watch, path, FILE_CREATED, err) < 0)
        return error_pass(err);
    return event->mask & IN_CREATE && lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                   status.st_size
               ? tell(watch, path, FILE_MODIFIED, err)
               : 0;
}

int file_serve_watch(struct stream *stream, struct bytes fields, struct error *err)
{
    __attribute__((cleanup(watch_free))) struct watch watch = {
        .inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)};
    auto_free char *events = alloc_resize(NULL, 1, EVENTS_SIZE);

    if (file_request_open(&watch.request, stream, fields, err) < 0 ||
        add_tree(&watch, watch.request.path, err) < 0 ||
        file_request_accept(&watch.request, err) < 0)
        return error_pass(err);
    while (stream_receive(stream, &watch.request.message, 0, err) == -ETIMEDOUT) {
        (void)io_wait(watch.inotify, POLLIN, deadline_after(CHECK_INTERVAL_MS));

        ssize_t length = read(watch.inotify, events, EVENTS_SIZE);
        for (ssize_t at = 0; at < length;) {
            const struct inotify_event *event = (const struct inotify_event *)(events + at);

            if (take_event(&watch, event, err) < 0)
                return error_pass(err);
            at += (ssize_t)(sizeof(*event) + event->len);
        }
    }
    return 0;
}

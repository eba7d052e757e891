#include "cli/workspace/remote.h"

#include "cli/terminal/print.h"
#include "protocol/reasons.h"

#define READ_ATTEMPTS 3
/* The most bytes of questions, and the most puts, that one request has. */
#define BATCH_SIZE (WORKSPACE_BACKLOG_LIMIT / 2)
#define BATCH_COUNT 500000
#define DISK_TIME_LIMIT_S 120

/* A request's body: records, then the puts with their contents, then more records. */
struct body {
    struct workspace *workspace;
    struct buffer pending;
    size_t sent;
    struct put *puts;
    size_t count;
    const char *last_mark;

    /* The content that is being sent, which is that of puts[-1]. */
    int fd;
    int64_t left;
    struct digester *digester;
};

#define auto_body __attribute__((cleanup(body_free)))

static void body_free(struct body *body)
{
    buffer_free(&body->pending);
    close_fd(&body->fd);
    if (body->digester)
        digester_end(body->digester, NULL);
}

static int open_content(const struct folder *folder, const struct put *put, struct error *err)
{
    if (put->scratch_file)
        return folder_open_file(folder->scratch, put->scratch_file, err);

    int fd = openat(folder->objects, put->version.digest, O_RDONLY | O_CLOEXEC);
    return fd >= 0 ? fd : folder_open_file(folder->top, put->record.path, err);
}

static int queue_next(struct body *body, struct error *err)
{
    body->pending.len = body->sent = 0;
    if (!body->count) {
        if (body->last_mark)
            record_append(&body->pending,
                          &(struct record){RECORD_MARK, take_pointer(body->last_mark)});
        return 0;
    }

    const struct put *put = body->puts++;
    body->count--;
    record_append(&body->pending, &put->record);
    body->left = put->record.type == RECORD_PUT ? put->record.size : 0;
    if (!body->left)
        return 0;
    close_fd(&body->fd);
    body->fd = open_content(&body->workspace->folder, put, err);
    body->digester = put->scratch_file ? NULL : digester_new();
    return body->fd < 0 ? error_pass(err) : 0;
}

/* The guest puts a file in place when its last byte comes. So the last piece is sent only if the
 * whole content had the expected digest. */
static ssize_t read_content(struct body *body, uint8_t *into, size_t size, struct error *err)
{
    const struct put *put = body->puts - 1;
    ssize_t count = read(body->fd, into, min_size(size, body->left));
    char digest[DIGEST_SIZE];

    if (count < 0)
        return error_set(err, errno, "read %.300s", put->record.path);
    body->left -= count;
    if (body->digester)
        digester_add(body->digester, bytes_of(into, count));
    if (count && (body->left || !body->digester))
        return count;
    if (count)
        digester_end(take_pointer(body->digester), digest);
    if (count && text_equal(digest, put->version.digest))
        return count;
    if (!put->scratch_file)
        (void)unlinkat(body->workspace->folder.objects, put->version.digest, 0);
    return error_say(err, ESTALE, "%.300s has changed here meanwhile; try again", put->record.path);
}

struct exchange {
    struct body *body;
    struct reply *reply;
};

static ssize_t read_body(void *context, void *into, size_t size, struct error *err)
{
    struct body *body = ((struct exchange *)context)->body;
    size_t filled = 0;

    while (filled < size) {
        ssize_t count = (ssize_t)min_size(body->pending.len - body->sent, size - filled);

        if (count) {
            memcpy((uint8_t *)into + filled, body->pending.ptr + body->sent, count);
            body->sent += count;
        } else if (body->left) {
            count = read_content(body, (uint8_t *)into + filled, size - filled, err);
        } else if (body->count || body->last_mark) {
            count = queue_next(body, err);
        } else {
            break;
        }
        if (count < 0)
            return count;
        filled += count;
    }
    return (ssize_t)filled;
}

static int write_reply(void *context, struct bytes piece, struct error *err)
{
    return reply_take(((struct exchange *)context)->reply, piece, err);
}

static int exchange(struct body *body, struct reply *reply, struct error *err)
{
    struct workspace *workspace = body->workspace;
    auto_free char *user = url_escaped(workspace->user ? workspace->user : "");
    auto_free char *path =
        text_format("/v1/sandboxes/%s/workspace?from_disk=%s%s%s", workspace->sandbox.id,
                    workspace->from_disk ? "true" : "false", *user ? "&user=" : "", user);
    struct request request = {"POST",
                              path,
                              .single_try = true,
                              .time_limit_s = workspace->time_limit_s && workspace->from_disk
                                                  ? DISK_TIME_LIMIT_S
                                                  : workspace->time_limit_s,
                              .read_body = read_body,
                              .write_reply = write_reply,
                              .context = &(struct exchange){body, reply}};

    reply_begin(reply);
    if (workspace->from_disk && workspace_has_volume(workspace))
        return error_say(err, EINVAL,
                         "a volume in " WORKSPACE_PATH " can be read only while the sandbox runs; "
                         "start it");
    if (client_send(workspace->client, &request, err) < 0)
        return error_pass(err);
    return reply_finish(reply, err);
}

static bool turns_to_disk(struct workspace *workspace, const struct error *err)
{
    bool is_refused =
        error_is(err, REASON_AGENT_TOO_OLD) || error_is(err, REASON_SANDBOX_NOT_RUNNING);

    if (workspace->from_disk || workspace->is_pushing ||
        !(is_refused || (workspace->time_limit_s && err->code != EINTR)))
        return false;
    if (!is_refused)
        print_notice("%s does not answer, so its disk is checked, which can take some minutes",
                     workspace_sandbox_name(workspace));
    workspace->from_disk = true;
    return true;
}

static int scan_once(struct workspace *workspace, struct bytes skipped, bool scans,
                     struct error *err)
{
    auto_body struct body body = {workspace, .fd = -1};
    auto_reply struct reply reply = {workspace, .expects_mark = true, .is_scan = scans};
    const struct rows *all = &workspace->folder.table.all;

    record_append(&body.pending, &(struct record){RECORD_ASK_MARK});
    for (size_t at = 0; at < skipped.len && body.pending.len < BATCH_SIZE;) {
        const char *path = (const char *)skipped.ptr + at;

        record_append(&body.pending, &(struct record){RECORD_SKIP, path});
        at += strlen(path) + 1;
    }
    if (scans)
        record_append(&body.pending, &(struct record){RECORD_SCAN});
    for (size_t i = 0; i < all->count; i++)
        all->items[i]->guest.is_current = all->items[i]->guest.has_children = false;
    return exchange(&body, &reply, err) < 0 ? error_pass(err) : reply.taken > WORKSPACE_ENTRY_LIMIT;
}

int remote_ask_mark(struct workspace *workspace, struct error *err)
{
    return scan_once(workspace, (struct bytes){0}, false, err);
}

int remote_scan(struct workspace *workspace, struct bytes skipped, struct error *err)
{
    int result = scan_once(workspace, skipped, true, err);

    return result < 0 && turns_to_disk(workspace, err) ? scan_once(workspace, skipped, true, err)
                                                       : result;
}

/* Returns how many of the rows it has dealt with. */
static ssize_t look_once(struct workspace *workspace, struct row **rows, size_t count,
                         enum record_type type, struct error *err)
{
    auto_body struct body body = {workspace, .fd = -1};
    auto_reply struct reply reply = {workspace, .rows = rows,
                                     .expects_content = type == RECORD_READ};

    while (reply.count < count && body.pending.len < BATCH_SIZE)
        record_append(&body.pending, &(struct record){type, rows[reply.count++]->path});
    return exchange(&body, &reply, err) < 0 ? error_pass(err) : (ssize_t)reply.count;
}

static int look(struct workspace *workspace, const struct rows *rows, enum record_type type,
                struct error *err)
{
    for (size_t done = 0; done < rows->count;) {
        ssize_t count = look_once(workspace, rows->items + done, rows->count - done, type, err);

        if (count < 0 && !turns_to_disk(workspace, err))
            return error_pass(err);
        done += count < 0 ? 0 : count;
    }
    return 0;
}

int remote_stat(struct workspace *workspace, const struct rows *rows, struct error *err)
{
    return look(workspace, rows, RECORD_STAT, err);
}

int remote_read(struct workspace *workspace, const struct rows *rows, struct error *err)
{
    if (look(workspace, rows, RECORD_READ, err) < 0)
        return error_pass(err);
    for (int attempt = 1;; attempt++) {
        auto_rows struct rows unread = {0};

        for (size_t i = 0; i < rows->count; i++) {
            if (version_is_unread(&rows->items[i]->guest.version))
                rows_add(&unread, rows->items[i]);
        }
        if (!unread.count)
            return 0;
        if (attempt == READ_ATTEMPTS)
            return error_say(err, EBUSY,
                             "%.300s keeps changing in the sandbox; wait, pause the sandbox, or "
                             "leave it out with --exclude",
                             unread.items[0]->path);
        if (look(workspace, &unread, RECORD_READ, err) < 0)
            return error_pass(err);
    }
}

int remote_write(struct workspace *workspace, const char *sync, struct put *puts, size_t count,
                 struct error *err)
{
    auto_free char *begun = text_format("%s?", sync);
    bool is_whole = true;

    for (size_t done = 0;; done += BATCH_COUNT) {
        size_t batch = min_size(count - done, BATCH_COUNT);

        auto_reply struct reply reply = {workspace, .puts = puts + done, .count = batch};
        auto_body struct body body = {workspace, .puts = puts + done, .count = batch, .fd = -1,
                                      .last_mark = done + batch == count && is_whole ? sync : NULL};
        if (!done)
            record_append(&body.pending, &(struct record){RECORD_MARK, begun});
        if (exchange(&body, &reply, err) < 0)
            return error_pass(err);
        for (size_t i = 0; i < batch; i++)
            is_whole &= !puts[done + i].refusal;
        if (done + batch == count)
            return 0;
    }
}

int remote_set_mark(struct workspace *workspace, const char *sync, struct error *err)
{
    auto_body struct body body = {workspace, .last_mark = sync, .fd = -1};
    auto_reply struct reply reply = {workspace};

    return exchange(&body, &reply, err);
}

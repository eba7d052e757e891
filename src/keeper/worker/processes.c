#include "keeper/worker/processes.h"

#include "keeper/worker/process_messages.h"
#include "keeper/worker/process_pump.h"
#include "lib/base/log.h"
#include "lib/output/offline.h"
#include "protocol/link/fields.h"
#include "protocol/link/process_ops.h"
#include "protocol/reasons.h"

#define GUEST_TIMEOUT_MS 60000
#define PUMP_GRACE_MS 5000
#define READER_GRACE_MS 1000

static int release_in_guest(struct processes *table, struct uuid id, struct error *err)
{
    auto_buffer struct buffer request = {0};

    fields_add_text(&request, PROCESS_ID, id.text);
    if (link_call(table->link, LINK_PROCESS_RELEASE, buffer_bytes(&request), NULL, GUEST_TIMEOUT_MS,
                  err) < 0 &&
        !error_is(err, REASON_PROCESS_NOT_FOUND))
        return process_guest_error(err);
    return 0;
}

/* Takes over one of the guest's commands: opens its record, creating or reviving it if need be, and
 * adds it to the table. */
static int adopt(struct processes *table, struct bytes description, struct error *err)
{
    auto_record struct record record = RECORD_EMPTY;
    auto_free char *text = fields_text(description, PROCESS_ID);
    struct uuid id;

    if (!uuid_parse(text, &id) || process_find(table, id))
        return process_guest_fault(err);

    int result = record_open(table->dir, id, &record, err);
    if (result == -ENOENT) {
        auto_arena struct arena arena = {0};
        struct process_info process = process_decode(id, description, &arena);

        result = record_create(table->dir, &process, &record, err);
    } else if (result == 0 && record.process.exit) {
        if (record.process.exit->status != EXIT_KIND_UNKNOWN &&
            fields_integer(description, PROCESS_ENDED, 0))
            return release_in_guest(table, id, err);
        result = record_revive(table->dir, &record, err);
    }
    if (result < 0)
        return result;
    process_add(table, id)->record = record;
    record = RECORD_EMPTY;
    return 0;
}

static int adopt_all(struct processes *table, struct error *err)
{
    auto_stream struct stream *stream = NULL;
    auto_buffer struct buffer message = {0};
    int64_t deadline = deadline_after(GUEST_TIMEOUT_MS);

    if (link_open(table->link, LINK_PROCESS_LIST, bytes_of("", 0), &stream, err) < 0)
        return error_pass(err);
    for (int count = 0;; count++) {
        int type = stream_receive(stream, &message, deadline_left(deadline), err);
        if (type < 0)
            return process_guest_error(err);
        if (type == MESSAGE_END)
            return 0;
        if (type != MESSAGE_FIELDS || count == GUEST_PROCESS_LIMIT)
            return process_guest_fault(err);
        if (adopt(table, buffer_bytes(&message), err) < 0)
            return error_pass(err);
    }
}

static int abandon_the_rest(struct processes *table, struct error *err)
{
    auto_record_ids struct record_ids running = {0};
    int result = record_ids_list(table->dir, RECORDS_RUNNING, &running, err);

    for (size_t i = 0; i < running.count && result == 0; i++) {
        if (!process_find(table, running.ids[i]))
            result = record_abandon(table->dir, running.ids[i], err);
    }
    return result;
}

static void start_pump(struct process *process, enum guest_history history)
{
    scoped_lock(&process->table->lock);
    process->branched = history == HISTORY_BRANCHED;
    pump_start(process);
}

/* Lets go of each process that adopt_all added, after giving it to a pump if all went well. */
static void start_pumps(struct processes *table, enum guest_history history, bool succeeded)
{
    for (struct process *process = table->first, *next; process; process = next) {
        next = process->next;
        if (succeeded)
            start_pump(process, history);
        process_release(&process);
    }
}

int processes_start(int dir, struct link *link, enum guest_history history,
                    struct output_limits limits, struct processes **ret, struct error *err)
{
    auto_free struct processes *table = alloc_zeroed(sizeof(*table));

    /* What the disk holds is unknown until the first sweep, so that comes early. */
    *table = (struct processes){.dir = dir,
                                .link = link,
                                .limits = limits,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .last_activity_ms = clock_wall_ms()};
    table->room.bytes = (int64_t)min_size(MIB, limits.sandbox_bytes / 16);
    condition_init(&table->user_left);

    bool succeeded = (history == HISTORY_FRESH || adopt_all(table, err) == 0) &&
                     abandon_the_rest(table, err) == 0;
    start_pumps(table, history, succeeded);
    if (!succeeded) {
        record_ids_free(&table->unsynced);
        return error_wrap(err, "take over the guest's commands");
    }
    *ret = take_pointer(table);
    return 0;
}

static int run_unrecorded(struct processes *table, const struct process_spec *start,
                          struct error *err)
{
    auto_buffer struct buffer message = {0};
    auto_stream struct stream *stream = NULL;
    int64_t deadline = deadline_after(GUEST_TIMEOUT_MS);

    fields_add_text(&message, PROCESS_ID, uuid_new().text);
    if (process_encode_start(start, &message, err) < 0 ||
        link_open(table->link, LINK_PROCESS_RUN, buffer_bytes(&message), &stream, err) < 0)
        return error_pass(err);

    /* The description, then the exit. */
    for (int awaited = 2; awaited;) {
        int type = stream_receive(stream, &message, deadline_left(deadline), err);
        /* An image in which the command cannot start has still taken most of the path. */
        if (type < 0)
            return *err->reason && !error_is(err, REASON_SANDBOX_NOT_RUNNING)
                       ? 0
                       : process_guest_error(err);
        if (!deadline_left(deadline))
            return process_guest_fault(err);
        awaited -= type == MESSAGE_FIELDS;
    }
    if (stream_send(stream, MESSAGE_END, bytes_of("", 0), deadline_left(deadline), err) < 0)
        return process_guest_error(err);

    /* The guest closes the stream once it has forgotten the command; a snapshot may come next. */
    int last = stream_receive(stream, &message, deadline_left(deadline), err);
    return last == -ECONNRESET ? 0 : process_guest_fault(err);
}

/* E2B's commands run as user and with stdin, which takes other code in the guest. */
int processes_warm_up(struct processes *table, struct error *err)
{
    struct process_spec plain = {TEXT_LIST("true")};
    struct process_spec as_user = {plain.argv, .user = "?user", .has_stdin = true};

    return run_unrecorded(table, &as_user, err) < 0 ? error_pass(err)
                                                    : run_unrecorded(table, &plain, err);
}

int64_t processes_last_activity(struct processes *table)
{
    scoped_lock(&table->lock);
    return table->last_activity_ms;
}

int processes_running(struct processes *table)
{
    scoped_lock(&table->lock);
    return table->pumps;
}

static void end_pumps(struct processes *table)
{
    scoped_lock(&table->lock);
    int64_t deadline = deadline_after(PUMP_GRACE_MS);

    table->finishing = true;
    for (struct process *process = table->first; process; process = process->next)
        pthread_cond_broadcast(&process->changed);
    while (table->pumps && condition_wait(&table->user_left, &table->lock, deadline)) {
    }
}

static int sync_logs(struct processes *table, struct error *err)
{
    if (table->unsynced.count > UNSYNCED_LIMIT) {
        auto_fd int folder = folder_open(table->dir, RECORDS_FOLDER, err);

        if (folder < 0)
            return folder == -ENOENT ? 0 : folder;
        return syncfs(folder) < 0 ? error_set(err, errno, "sync the filesystem") : 0;
    }
    for (size_t i = 0; i < table->unsynced.count; i++) {
        if (record_sync(table->dir, table->unsynced.ids[i], err) < 0)
            return error_pass(err);
    }
    return 0;
}

static bool has_followers(const struct processes *table)
{
    for (const struct process *process = table->first; process; process = process->next) {
        if (process->followers)
            return true;
    }
    return false;
}

void processes_finish(struct processes *table)
{
    struct error err;

    end_pumps(table);

    int64_t deadline = deadline_after(READER_GRACE_MS);
    if (sync_logs(table, &err) < 0)
        log_warning("make the output durable: %s", err.text);

    scoped_lock(&table->lock);
    while (has_followers(table) && condition_wait(&table->user_left, &table->lock, deadline)) {
    }
}

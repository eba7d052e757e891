#include "guest/workspace.h"

#include <pthread.h>
#include <stdatomic.h>

#include "guest/file_walk.h"
#include "guest/paths.h"
#include "guest/workspace_read.h"
#include "guest/workspace_write.h"
#include "protocol/reasons.h"

#define MARK_FILE "workspace-mark"

static int disk = -1;
static atomic_bool is_marked;
static _Atomic int64_t booted_ns;
/* A request from a client that was killed can still be arriving while the next client scans. So
 * only the latest exchange may change anything, and it holds the lock while it does. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t latest;

struct exchange {
    struct file_request request;
    uint64_t number;
    int top; /* negative while there is no such folder */
    struct workspace_write *write;
    bool has_refused;
    bool has_read;
    struct buffer questions; /* the records that wait for the request's end */
    struct names skipped;
    struct buffer reply;
};

static void exchange_free(struct exchange *exchange)
{
    workspace_write_free(exchange->write);
    close_fd(&exchange->top);
    buffer_free(&exchange->questions);
    names_free(&exchange->skipped);
    buffer_free(&exchange->reply);
    file_request_close(&exchange->request);
}

void workspace_use_disk(int given, bool is_own)
{
    disk = given;
    is_marked = file_exists(disk, MARK_FILE);
    if (!is_own)
        booted_ns = INT64_MAX;
}

void workspace_note_time(void)
{
    if (!booted_ns)
        booted_ns = clock_wall_ns();
}

bool workspace_exists(void)
{
    return is_marked && access(WORKSPACE_PATH "/.", F_OK) == 0;
}

static int open_top(void)
{
    return open(WORKSPACE_PATH, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int sync_folder(const struct exchange *exchange, struct error *err)
{
    return exchange->top >= 0 && syncfs(exchange->top) < 0
               ? path_error(err, errno, "sync", WORKSPACE_PATH)
               : 0;
}

static int check_latest(const struct exchange *exchange, struct error *err)
{
    return exchange->number == latest
               ? 0
               : error_say(err, EPROTO,
                           "a later request about " WORKSPACE_PATH " has ended this one");
}

static int set_mark(struct exchange *exchange, const char *mark, struct error *err)
{
    if (check_latest(exchange, err) < 0)
        return error_pass(err);
    if (exchange->has_refused)
        return 0;
    if (!is_marked || exchange->top < 0) {
        if (workspace_make(&exchange->request.account, err) < 0)
            return error_pass(err);
        close_fd(&exchange->top);
        exchange->top = open_top();
    }
    if (sync_folder(exchange, err) < 0)
        return error_pass(err);
    if (file_replace(disk, MARK_FILE, bytes_of_text(mark), 0600, SURVIVES_POWER_CUT, err) < 0)
        return path_error(err, err->code, "note the state of", WORKSPACE_PATH);
    is_marked = true;
    return 0;
}

static int take_content(void *context, struct bytes piece, bool is_last, struct error *err)
{
    struct exchange *exchange = context;

    workspace_write_add(exchange->write, piece);
    if (!is_last)
        return 0;

    pthread_mutex_lock(&lock);
    int result = check_latest(exchange, err);
    struct record answer =
        result < 0 ? (struct record){RECORD_REFUSED} : workspace_write_finish(exchange->write);
    pthread_mutex_unlock(&lock);
    if (result < 0)
        return result;
    workspace_write_free(take_pointer(exchange->write));
    exchange->has_refused |= answer.type == RECORD_REFUSED;
    record_append(&exchange->reply, &answer);
    return 0;
}

static int take_record(void *context, const struct record *record, struct error *err)
{
    struct exchange *exchange = context;
    bool has_path = record->type != RECORD_ASK_MARK && record->type != RECORD_SCAN;

    if (record->type > RECORD_MARK || (has_path && !workspace_path_is_plain(record->path)))
        return error_say(err, EPROTO, "a record is no request, or its path is not plain");
    if (exchange->questions.len + exchange->reply.len > WORKSPACE_BACKLOG_LIMIT)
        return error_say(err, EPROTO, "the request has too many records");
    if (record->type == RECORD_MARK) {
        pthread_mutex_lock(&lock);
        int result = set_mark(exchange, record->path, err);
        pthread_mutex_unlock(&lock);
        return result;
    }
    if (record->type != RECORD_PUT && record->type != RECORD_REMOVE) {
        record_append(&exchange->questions, record);
        return 0;
    }
    exchange->write = workspace_write_begin(exchange->top, record);
    return record->type == RECORD_REMOVE ? take_content(exchange, bytes_of_text(""), true, err) : 0;
}

static int tell_mark(struct exchange *exchange, struct error *err)
{
    auto_buffer struct buffer mark = {0};

    if (is_marked && file_read(disk, MARK_FILE, WORKSPACE_PATH_LIMIT, &mark, err) < 0)
        return path_error(err, err->code, "read the state of", WORKSPACE_PATH);
    record_append(&exchange->reply,
                  &(struct record){RECORD_MARK, buffer_text(&mark), .changed_ns = booted_ns});
    return 0;
}

static int answer_question(void *context, const struct record *record, struct error *err)
{
    struct exchange *exchange = context;
    struct names *skipped = &exchange->skipped;

    exchange->has_read |= record->type == RECORD_SCAN || record->type == RECORD_READ;
    switch (record->type) {
    case RECORD_ASK_MARK:
        return tell_mark(exchange, err);
    case RECORD_SKIP:
        skipped->items = alloc_resize(skipped->items, skipped->count + 1, sizeof(char *));
        skipped->items[skipped->count++] = text_format(WORKSPACE_PATH "/%s", record->path);
        return 0;
    case RECORD_SCAN:
        names_sort(skipped);
        return exchange->top < 0 ? 0
                                 : workspace_scan(&exchange->request, skipped->items,
                                                  skipped->count, &exchange->reply, err);
    default:
        return workspace_read(&exchange->request, exchange->top, record, &exchange->reply, err);
    }
}

static int take_request(struct exchange *exchange, struct error *err)
{
    __attribute__((cleanup(record_reader_free))) struct record_reader reader = {
        take_record, take_content, exchange};
    struct bytes piece;
    int more;

    while ((more = file_request_receive(&exchange->request, &piece, err)) > 0) {
        if (record_reader_feed(&reader, piece, err) < 0)
            return error_pass(err);
    }
    if (more == 0 && !record_reader_is_between_records(&reader))
        return error_say(err, EPROTO, "the request ends within a record");
    return more;
}

static int serve(struct stream *stream, struct bytes fields, struct error *err)
{
    __attribute__((cleanup(exchange_free))) struct exchange exchange = {{stream}, .top = -1};
    __attribute__((cleanup(record_reader_free))) struct record_reader questions = {
        answer_question, .context = &exchange};
    auto_free char *user = fields_text(fields, FILE_USER);

    pthread_mutex_lock(&lock);
    exchange.number = ++latest;
    pthread_mutex_unlock(&lock);
    exchange.top = open_top();
    if (account_find(user, &exchange.request.account, err) < 0 ||
        file_request_accept(&exchange.request, err) < 0)
        return error_pass(err);
    if (take_request(&exchange, err) < 0)
        return err->code == EPROTO ? error_refuse(err, EINVAL, REASON_GUEST_PATH, "%s", err->text)
                                   : error_pass(err);
    /* What was read is synced before the reply ends. Otherwise a file that has been pulled could
     * return to its old content when the VM is lost. */
    if (record_reader_feed(&questions, buffer_bytes(&exchange.questions), err) < 0 ||
        (exchange.has_read && sync_folder(&exchange, err) < 0))
        return error_pass(err);
    record_append(&exchange.reply, &(struct record){RECORD_END});
    if (file_request_send(&exchange.request, buffer_bytes(&exchange.reply), err) < 0)
        return error_pass(err);
    return file_request_send_end(&exchange.request, err);
}

const struct link_handler workspace_handlers[] = {{LINK_WORKSPACE, serve}, {0}};

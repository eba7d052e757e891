#include "lib/network_log/open_requests.h"

#include "lib/network_log/segments.h"

/* Of the entries that are open. The file is written afresh when it has grown to twice that. */
#define OPEN_SIZE_LIMIT (4 * MIB)
#define FILE_SIZE_LIMIT (2 * OPEN_SIZE_LIMIT)

struct open_requests {
    int dir;
    struct network_log *network_log;
    json_t *lines; /* {NUMBER: the entry as text} */
    size_t lines_size;
    int fd;
    int64_t file_size;
};

static char *key_of(const json_t *entry)
{
    return text_format("%lld", (long long)json_get_integer(entry, "request", 0));
}

static void forget(struct open_requests *requests, const char *key)
{
    requests->lines_size -= json_string_length(json_object_get(requests->lines, key));
    (void)json_object_del(requests->lines, key);
}

static void remember(struct open_requests *requests, const char *key, struct bytes line)
{
    forget(requests, key);
    if (json_object_set_new(requests->lines, key, json_stringn((const char *)line.ptr, line.len)) ==
        0)
        requests->lines_size += line.len;
}

static void rewrite_file(struct open_requests *requests)
{
    auto_buffer struct buffer content = {0};
    struct error ignored;
    const char *key;
    json_t *line;

    buffer_printf(&content, NETWORK_LOG_HEADER);
    json_object_foreach (requests->lines, key, line)
        buffer_printf(&content, "%s\n", json_string_value(line));
    close_fd(&requests->fd);
    (void)mkdirat(requests->dir, NETWORK_LOG_FOLDER, 0700);
    if (file_replace(requests->dir, OPEN_REQUESTS_FILE, buffer_bytes(&content), 0600,
                     SURVIVES_CRASH, &ignored) == 0)
        requests->fd = openat(requests->dir, OPEN_REQUESTS_FILE, O_WRONLY | O_CLOEXEC);
    requests->file_size = (int64_t)content.len;
}

/* After a failure, as on a full disk, the next change writes the whole file. */
static void store_change(struct open_requests *requests, struct buffer *line)
{
    buffer_printf(line, "\n");
    if (requests->fd >= 0 && requests->file_size + (int64_t)line->len <= FILE_SIZE_LIMIT &&
        io_write_at(requests->fd, buffer_bytes(line), requests->file_size) == 0)
        requests->file_size += (int64_t)line->len;
    else
        rewrite_file(requests);
}

static void load_file(struct open_requests *requests)
{
    auto_buffer struct buffer content = {0};
    struct error ignored;
    struct bytes line;

    (void)file_read(requests->dir, OPEN_REQUESTS_FILE, FILE_SIZE_LIMIT, &content, &ignored);

    struct bytes rest = buffer_bytes(&content);
    for (const uint8_t *end; rest.len && (end = memchr(rest.ptr, '\n', rest.len)) &&
                             bytes_take(&rest, end + 1 - rest.ptr, &line);) {
        auto_json json_t *entry = json_loadb((const char *)line.ptr, line.len, 0, NULL);
        auto_free char *key = key_of(entry);

        if (json_object_get(entry, "kind"))
            remember(requests, key, bytes_of(line.ptr, line.len - 1));
        else
            forget(requests, key);
    }
}

struct open_requests *open_requests_new(int dir, struct network_log *network_log)
{
    struct open_requests *requests = alloc_zeroed(sizeof(*requests));

    *requests = (struct open_requests){dir, network_log, json_object(), .fd = -1};
    load_file(requests);
    open_requests_cut_all(requests);
    return requests;
}

void open_requests_free(struct open_requests *requests)
{
    close_fd(&requests->fd);
    json_decref(requests->lines);
    free(requests);
}

void open_requests_add(struct open_requests *requests, json_t *entry)
{
    auto_free char *key = key_of(entry);
    auto_buffer struct buffer line = {0};

    json_append_to(&line, entry);
    if (requests->lines_size + line.len > OPEN_SIZE_LIMIT) {
        json_object_set_new(entry, "why",
                            json_string("logged as it began, since so many are open"));
        network_log_add(requests->network_log, entry);
        return;
    }
    remember(requests, key, buffer_bytes(&line));
    store_change(requests, &line);
}

void open_requests_remove(struct open_requests *requests, const json_t *entry)
{
    auto_free char *key = key_of(entry);
    auto_buffer struct buffer line = {0};

    if (!json_object_get(requests->lines, key))
        return;
    forget(requests, key);
    if (!requests->lines_size && ftruncate(requests->fd, strlen(NETWORK_LOG_HEADER)) == 0) {
        requests->file_size = strlen(NETWORK_LOG_HEADER);
        return;
    }
    buffer_printf(&line, "{\"request\":%s}", key);
    store_change(requests, &line);
}

void open_requests_cut_all(struct open_requests *requests)
{
    const char *key;
    json_t *line;

    json_object_foreach (requests->lines, key, line) {
        auto_json json_t *entry = json_loads(json_string_value(line), 0, NULL);

        (void)json_object_update_new(entry, json_pack("{ss ss}", "verdict", "cut", "why",
                                                      "the gateway ended while it was open"));
        network_log_add(requests->network_log, entry);
    }
    json_object_clear(requests->lines);
    requests->lines_size = 0;
    close_fd(&requests->fd);
    (void)unlinkat(requests->dir, OPEN_REQUESTS_FILE, 0);
}

#include "lib/network_log/open_requests.h"

#include "lib/base/hash_map.h"

/* Of the entries that are open. The file is written afresh when it has grown to twice that. */
#define OPEN_SIZE_LIMIT (4 * MIB)
#define FILE_SIZE_LIMIT (2 * OPEN_SIZE_LIMIT)

struct open_requests {
    int dir;
    struct network_log *network_log;
    struct hash_map lines; /* from a request's number to its line, which the map owns */
    size_t lines_size;
    int fd;
    int64_t file_size;
};

static char *key_of(const struct gateway_packet *packet)
{
    return text_format("%lld", (long long)packet->request);
}

static void forget(struct open_requests *requests, const char *key)
{
    auto_free char *line = hash_map_remove(&requests->lines, key);

    requests->lines_size -= line ? strlen(line) : 0;
}

static void remember(struct open_requests *requests, const char *key, struct bytes line)
{
    char *text = bytes_to_text(line);

    forget(requests, key);
    requests->lines_size += strlen(text);
    (void)hash_map_set(&requests->lines, key, text);
}

static void forget_all(struct open_requests *requests)
{
    HASH_MAP_FOR_EACH (line, &requests->lines)
        free(line->value);
    hash_map_free(&requests->lines);
    requests->lines_size = 0;
}

static void rewrite_file(struct open_requests *requests)
{
    auto_buffer struct buffer content = {0};
    struct error ignored;

    buffer_printf(&content, NETWORK_LOG_HEADER);
    HASH_MAP_FOR_EACH (line, &requests->lines)
        buffer_printf(&content, "%s\n", (const char *)line->value);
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
        auto_arena struct arena arena = {0};
        struct gateway_packet packet = {0};

        if (gateway_packet_decode(line, &arena, &packet, &ignored) < 0)
            continue;

        auto_free char *key = key_of(&packet);
        if (*packet.entry.kind)
            remember(requests, key, bytes_of(line.ptr, line.len - 1));
        else
            forget(requests, key);
    }
}

struct open_requests *open_requests_new(int dir, struct network_log *network_log)
{
    struct open_requests *requests = alloc_zeroed(sizeof(*requests));

    *requests = (struct open_requests){dir, network_log, .fd = -1};
    load_file(requests);
    open_requests_cut_all(requests);
    return requests;
}

void open_requests_free(struct open_requests *requests)
{
    close_fd(&requests->fd);
    forget_all(requests);
    free(requests);
}

void open_requests_add(struct open_requests *requests, const struct gateway_packet *begin)
{
    auto_free char *key = key_of(begin);
    auto_buffer struct buffer line = {0};

    gateway_packet_encode(begin, &line);
    if (requests->lines_size + line.len > OPEN_SIZE_LIMIT) {
        struct network_entry entry = begin->entry;

        entry.why = "logged as it began, since so many are open";
        network_log_add(requests->network_log, &entry);
        return;
    }
    remember(requests, key, buffer_bytes(&line));
    store_change(requests, &line);
}

void open_requests_remove(struct open_requests *requests, const struct gateway_packet *report)
{
    auto_free char *key = key_of(report);
    auto_buffer struct buffer line = {0};

    if (!hash_map_has(&requests->lines, key))
        return;
    forget(requests, key);
    if (!requests->lines_size && ftruncate(requests->fd, strlen(NETWORK_LOG_HEADER)) == 0) {
        requests->file_size = strlen(NETWORK_LOG_HEADER);
        return;
    }
    gateway_packet_encode(&(struct gateway_packet){.request = report->request}, &line);
    store_change(requests, &line);
}

void open_requests_cut_all(struct open_requests *requests)
{
    HASH_MAP_FOR_EACH (line, &requests->lines) {
        auto_arena struct arena arena = {0};
        struct gateway_packet begin = {0};
        struct error ignored;

        (void)gateway_packet_decode(bytes_of_text(line->value), &arena, &begin, &ignored);
        begin.entry.verdict = "cut";
        begin.entry.why = "the gateway ended while it was open";
        network_log_add(requests->network_log, &begin.entry);
    }
    forget_all(requests);
    close_fd(&requests->fd);
    (void)unlinkat(requests->dir, OPEN_REQUESTS_FILE, 0);
}

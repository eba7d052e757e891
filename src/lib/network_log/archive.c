#include "lib/network_log/archive.h"

#include "lib/base/hash_map.h"
#include "lib/network_log/segments.h"

#define GROUP_ROOM MIB
#define RECENT_ROOM (4 * MIB)
/* Each entry is charged for its id and for a gap after it, which bounds the whole file. */
#define ENTRY_OVERHEAD 192

static bool is_allowed(const struct network_entry *entry)
{
    return entry->port.is_set && text_equal(entry->verdict, "allowed");
}

static bool is_refused(const struct network_entry *entry)
{
    return entry->port.is_set && text_equal(entry->verdict, "refused");
}

static bool has_secrets(const struct network_entry *entry)
{
    return entry->secrets.count > 0;
}

static bool is_request(const struct network_entry *entry)
{
    return entry_is_traffic(entry) && text_equal(entry->kind, "request");
}

static bool is_lookup(const struct network_entry *entry)
{
    return text_equal(entry->kind, "lookup");
}

/* The members by which entries are compared, besides the host. */
enum key_part {
    BY_KIND = 1 << 0,
    BY_VERDICT = 1 << 1,
    BY_PORT = 1 << 2,
    BY_RULE = 1 << 3,
    BY_WANTED = 1 << 4,
    BY_SECRETS = 1 << 5,
    BY_REQUEST = 1 << 6, /* the method and the path */
};

/* An entry repeats another of its group if their keys are equal. */
static const struct group {
    bool (*holds)(const struct network_entry *entry);
    unsigned key_parts;
    bool records_destination; /* as `berth net suggest` needs it */
} groups[] = {
    {is_allowed, BY_PORT | BY_RULE, true}, {is_refused, BY_PORT | BY_WANTED, true},
    {has_secrets, BY_PORT | BY_SECRETS},   {has_secrets, BY_PORT | BY_SECRETS | BY_REQUEST},
    {is_request, BY_PORT | BY_REQUEST},    {is_lookup, BY_VERDICT},
};

enum fate {
    FATE_DROPPED,
    FATE_KEPT,
    FATE_KEPT_IF_RECENT,
    FATE_KEPT_IF_ROOM_IS_LEFT, /* it repeats other traffic */
};

struct item {
    int64_t id;
    enum fate fate;
    struct gap if_dropped;
    size_t start; /* in lines */
    size_t length;
};

struct selection {
    struct hash_map seen;          /* the key of each first entry that is kept */
    size_t used[COUNT_OF(groups)]; /* of GROUP_ROOM */
    struct hash_map traffic;       /* the key of each different connection and request */
    size_t recent_used;
    size_t repeats_used; /* a part of that */
    struct buffer lines;
    struct buffer items; /* of struct item */
};

static void append_key(struct buffer *key, unsigned parts, const struct network_entry *entry)
{
    struct network_entry compared = {
        .kind = parts & BY_KIND ? entry->kind : NULL,
        .verdict = parts & BY_VERDICT ? entry->verdict : NULL,
        .host = entry->host,
        .method = parts & BY_REQUEST ? entry->method : NULL,
        .path = parts & BY_REQUEST ? entry->path : NULL,
        .rule = parts & BY_RULE ? entry->rule : NULL,
        .wanted = parts & BY_WANTED ? entry->wanted : NULL,
        .port = parts & BY_PORT ? entry->port : (struct optional_integer){0},
        .secrets = parts & BY_SECRETS ? entry->secrets : (struct text_list){0}};

    network_entry_encode(&compared, key);
}

/* True if it is the first of its kind in a group that has room. */
static bool take_room(struct selection *selection, const struct stored_entry *entry,
                      bool *ret_is_recorded)
{
    size_t size = entry->line.len + ENTRY_OVERHEAD;
    bool is_kept = false;

    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        auto_buffer struct buffer key = {0};

        if (!groups[i].holds(&entry->fields))
            continue;
        buffer_printf(&key, "%zu", i);
        append_key(&key, groups[i].key_parts, &entry->fields);
        if (hash_map_has(&selection->seen, buffer_text(&key))) {
            *ret_is_recorded |= groups[i].records_destination;
        } else if (selection->used[i] + size <= GROUP_ROOM) {
            (void)hash_map_set(&selection->seen, buffer_text(&key), NULL);
            selection->used[i] += size;
            is_kept = true;
        }
    }
    return is_kept;
}

static bool repeats_traffic(struct selection *selection, const struct network_entry *entry)
{
    auto_buffer struct buffer key = {0};

    append_key(&key, BY_KIND | BY_VERDICT | BY_PORT | BY_REQUEST | BY_SECRETS, entry);
    return !hash_map_set(&selection->traffic, buffer_text(&key), NULL);
}

static bool select_entry(void *context, const struct stored_entry *entry)
{
    struct selection *selection = context;
    struct item item = {entry->fields.id, FATE_DROPPED, .start = selection->lines.len,
                        entry->line.len};
    bool is_recorded = false;
    bool is_repeat = entry_is_traffic(&entry->fields) && repeats_traffic(selection, &entry->fields);

    if (take_room(selection, entry, &is_recorded)) {
        item.fate = FATE_KEPT;
    } else if (entry_is_traffic(&entry->fields)) {
        item.fate = is_repeat ? FATE_KEPT_IF_ROOM_IS_LEFT : FATE_KEPT_IF_RECENT;
        selection->repeats_used += is_repeat ? item.length + ENTRY_OVERHEAD : 0;
        selection->recent_used += item.length + ENTRY_OVERHEAD;
    }
    if (item.fate != FATE_DROPPED)
        buffer_append(&selection->lines, entry->line);
    gap_add(&item.if_dropped, &entry->fields, is_recorded);
    buffer_append(&selection->items, bytes_of(&item, sizeof(item)));
    return true;
}

static void end_gap(struct gap *gap, int64_t id, struct buffer *into)
{
    if (!gap->time_ms)
        return;
    buffer_printf(into, "%lld ", (long long)id);
    gap_append_to(into, gap);
    buffer_printf(into, "\n");
    *gap = (struct gap){0};
}

/* The oldest repeats go first, and other traffic only if it would not fit without any repeat. */
static bool must_go(struct selection *selection, const struct item *item)
{
    size_t size = item->length + ENTRY_OVERHEAD;
    bool is_repeat = item->fate == FATE_KEPT_IF_ROOM_IS_LEFT;

    if (item->fate == FATE_KEPT || item->fate == FATE_DROPPED)
        return item->fate == FATE_DROPPED;
    if (selection->recent_used - (is_repeat ? 0 : selection->repeats_used) <= RECENT_ROOM)
        return false;
    selection->recent_used -= size;
    selection->repeats_used -= is_repeat ? size : 0;
    return true;
}

/* A gap has the id of the last entry that it stands for, so a reader who has already seen that
 * entry skips the gap. */
static void write_selection(struct selection *selection, struct buffer *into)
{
    struct bytes rest = buffer_bytes(&selection->items), next;
    struct gap gap = {0};
    int64_t previous_id = 0;

    for (struct item item; bytes_take(&rest, sizeof(item), &next); previous_id = item.id) {
        memcpy(&item, next.ptr, sizeof(item));
        if (must_go(selection, &item)) {
            gap_merge(&gap, &item.if_dropped);
            continue;
        }
        end_gap(&gap, previous_id, into);
        buffer_printf(into, "%lld ", (long long)item.id);
        buffer_append(into, bytes_of(selection->lines.ptr + item.start, item.length));
        buffer_printf(into, "\n");
    }
    end_gap(&gap, previous_id, into);
}

int network_log_archive_segment(int dir, int64_t segment, struct error *err)
{
    struct selection selection = {0};
    auto_buffer struct buffer archive = {0};
    int result = network_log_walk(dir, 0, segment, select_entry, &selection);

    network_log_header_encode(&(struct network_log_header){segment}, &archive);
    buffer_printf(&archive, "\n");
    write_selection(&selection, &archive);
    hash_map_free(&selection.seen);
    hash_map_free(&selection.traffic);
    buffer_free(&selection.lines);
    buffer_free(&selection.items);
    if (result < 0)
        return error_set(err, result, "read the network log");
    return file_replace(dir, NETWORK_LOG_ARCHIVE, buffer_bytes(&archive), 0600, SURVIVES_POWER_CUT,
                        err);
}

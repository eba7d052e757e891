#include "lib/network_log/archive.h"

#include "lib/network_log/segments.h"

#define GROUP_ROOM MIB
#define RECENT_ROOM (4 * MIB)
/* Each entry is charged for its id and for a gap after it, which bounds the whole file. */
#define ENTRY_OVERHEAD 192

static bool is_allowed(const json_t *entry)
{
    return json_object_get(entry, "port") && entry_has(entry, "verdict", "allowed");
}

static bool is_refused(const json_t *entry)
{
    return json_object_get(entry, "port") && entry_has(entry, "verdict", "refused");
}

static bool has_secrets(const json_t *entry)
{
    return json_object_get(entry, "secrets") != NULL;
}

static bool is_request(const json_t *entry)
{
    return entry_is_traffic(entry) && entry_has(entry, "kind", "request");
}

static bool is_lookup(const json_t *entry)
{
    return entry_has(entry, "kind", "lookup");
}

/* An entry repeats another of its group if these fields are equal. */
static const struct group {
    bool (*holds)(const json_t *entry);
    const char *fields[6];
    bool records_destination; /* as `berth net suggest` needs it */
} groups[] = {
    {is_allowed, {"host", "port", "rule"}, true},
    {is_refused, {"host", "port", "wanted"}, true},
    {has_secrets, {"host", "port", "secrets"}},
    {has_secrets, {"host", "port", "secrets", "method", "path"}},
    {is_request, {"host", "port", "method", "path"}},
    {is_lookup, {"host", "verdict"}},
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
    json_t *seen;                  /* the key of each first entry that is kept */
    size_t used[COUNT_OF(groups)]; /* of GROUP_ROOM */
    json_t *traffic;               /* the key of each different connection and request */
    size_t recent_used;
    size_t repeats_used; /* a part of that */
    struct buffer lines;
    struct buffer items; /* of struct item */
};

static void append_key(struct buffer *key, const char *const *field, const json_t *entry)
{
    for (; *field; field++) {
        buffer_printf(key, " ");
        json_append_to(key, json_object_get(entry, *field));
    }
}

/* True if it is the first of its kind in a group that has room. */
static bool take_room(struct selection *selection, const struct stored_entry *entry,
                      bool *ret_is_recorded)
{
    size_t size = entry->line.len + ENTRY_OVERHEAD;
    bool is_kept = false;

    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        auto_buffer struct buffer key = {0};

        if (!groups[i].holds(entry->fields))
            continue;
        buffer_printf(&key, "%zu", i);
        append_key(&key, groups[i].fields, entry->fields);
        if (json_object_get(selection->seen, buffer_text(&key))) {
            *ret_is_recorded |= groups[i].records_destination;
        } else if (selection->used[i] + size <= GROUP_ROOM) {
            json_object_set_new_nocheck(selection->seen, buffer_text(&key), json_true());
            selection->used[i] += size;
            is_kept = true;
        }
    }
    return is_kept;
}

static bool repeats_traffic(struct selection *selection, const json_t *entry)
{
    static const char *const fields[] = {"kind",   "verdict", "host",    "port",
                                         "method", "path",    "secrets", NULL};
    auto_buffer struct buffer key = {0};

    append_key(&key, fields, entry);
    bool is_known = json_object_get(selection->traffic, buffer_text(&key));
    json_object_set_new_nocheck(selection->traffic, buffer_text(&key), json_true());
    return is_known;
}

static bool select_entry(void *context, const struct stored_entry *entry)
{
    struct selection *selection = context;
    struct item item = {entry->id, FATE_DROPPED, .start = selection->lines.len, entry->line.len};
    bool is_recorded = false;
    bool is_repeat = entry_is_traffic(entry->fields) && repeats_traffic(selection, entry->fields);

    if (take_room(selection, entry, &is_recorded)) {
        item.fate = FATE_KEPT;
    } else if (entry_is_traffic(entry->fields)) {
        item.fate = is_repeat ? FATE_KEPT_IF_ROOM_IS_LEFT : FATE_KEPT_IF_RECENT;
        selection->repeats_used += is_repeat ? item.length + ENTRY_OVERHEAD : 0;
        selection->recent_used += item.length + ENTRY_OVERHEAD;
    }
    if (item.fate != FATE_DROPPED)
        buffer_append(&selection->lines, entry->line);
    gap_add(&item.if_dropped, entry->fields, is_recorded);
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

/* A gap has the id of the last entry that it stands for, so a reader who is past that skips it. */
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
    struct selection selection = {json_object(), .traffic = json_object()};
    auto_buffer struct buffer archive = {0};
    int result = network_log_walk(dir, 0, segment, select_entry, &selection);

    buffer_printf(&archive, "{\"format\":1,\"through\":%lld}\n", (long long)segment);
    write_selection(&selection, &archive);
    json_decref(selection.seen);
    json_decref(selection.traffic);
    buffer_free(&selection.lines);
    buffer_free(&selection.items);
    if (result < 0)
        return error_set(err, result, "read the network log");
    return file_replace(dir, NETWORK_LOG_ARCHIVE, buffer_bytes(&archive), 0600, SURVIVES_POWER_CUT,
                        err);
}

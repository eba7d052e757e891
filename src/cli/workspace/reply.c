#include "cli/workspace/reply.h"

#include <limits.h>

#include "cli/terminal/print.h"

#define PATH_BYTES_LIMIT (256 * MIB)
#define MARK_LIMIT 64

static int malformed(struct error *err)
{
    return error_say(err, EPROTO, "the sandbox's answer about its working folder is malformed");
}

static struct stamp stamp_of(const struct record *record)
{
    return (struct stamp){record->size, record->modified_ns, record->changed_ns};
}

static int take_listed(struct reply *reply, const struct record *record, struct error *err)
{
    struct path_table *table = &reply->workspace->folder.table;

    reply->bytes += (int64_t)strlen(record->path);
    if (reply->taken++ > WORKSPACE_ENTRY_LIMIT || reply->bytes > PATH_BYTES_LIMIT)
        return error_say(err, EFBIG, "the sandbox's working folder has over 256 MiB of names");
    if (record->type == RECORD_REFUSED) {
        print_notice("%.200s... is too long a path to copy", record->path);
        return 0;
    }
    if (!workspace_path_is_plain(record->path) || !record->mode)
        return malformed(err);

    /* Each folder must be listed before what it holds, so that nothing can lie below a link. */
    struct row *row = path_table_get(table, record->path), *parent = path_table_parent(table, row);
    if (row->guest.is_current ||
        (parent && (!parent->guest.is_current || parent->guest.version.kind != KIND_FOLDER)))
        return malformed(err);
    if (parent)
        parent->guest.has_children = true;
    side_observe(&row->guest, record->mode, stamp_of(record));
    return 0;
}

static int begin_content(struct reply *reply, const struct record *record, struct error *err)
{
    struct workspace *workspace = reply->workspace;
    struct row *row = reply->rows[reply->taken];
    int64_t known_mib = workspace->sandbox.effective_resources.size.disk_mib;
    int64_t disk_mib = known_mib ? known_mib : DISK_MAX_MIB;

    if (!reply->expects_content || reply->read.is_current ||
        !(S_ISREG(record->mode) ||
          (S_ISLNK(record->mode) && record->size > 0 && record->size < PATH_MAX)))
        return malformed(err);
    /* Sparse files could fill this host's disk. */
    if (record->size > disk_mib * MIB - workspace->bytes_read)
        return error_say(err, EFBIG,
                         "with %.300s, the changed files are larger than the sandbox's disk; leave "
                         "it out with --exclude",
                         row->path);
    workspace->bytes_read += record->size;
    side_observe(&reply->read, record->mode, stamp_of(record));

    bool is_gits = path_is_reserved(row->path);
    if (record->size > MERGE_LIMIT && workspace->stores_large && !is_gits &&
        !objects_has(workspace->folder.objects, &row->guest.version))
        rows_add(&workspace->large, row);
    object_writer_begin(&reply->writer, workspace->folder.objects,
                        workspace->stores_large || is_gits ? STORE_IF_MISSING : STORE_IF_SMALL);
    return 0;
}

static int take_content(void *context, struct bytes piece, bool is_last, struct error *err)
{
    struct reply *reply = context;
    struct version *version = &reply->read.version;

    if (version->kind == KIND_LINK && memchr(piece.ptr, '\0', piece.len))
        return malformed(err);
    if (object_writer_add(&reply->writer, piece, err) < 0)
        return error_pass(err);
    return is_last ? object_writer_finish(&reply->writer, version, err) : 0;
}

/* A file that changed while it was read stays unread, unless it has only grown, as a log does. */
static void take_looked_at(struct reply *reply, const struct record *record)
{
    struct side *side = &reply->rows[reply->taken]->guest;
    struct stamp stamp = stamp_of(record);
    bool is_steady = stamp_equal(&stamp, &reply->read.stamp);

    if (reply->expects_content)
        side->version = (struct version){0};
    side_observe(side, record->mode, stamp);
    if (reply->read.is_current && (is_steady || stamp.size > reply->read.stamp.size)) {
        side->version = reply->read.version;
        side->stamp = reply->read.stamp;
        side->is_volatile = !is_steady;
        reply->workspace->has_read_guest = true;
    }
    reply->read = (struct side){0};
}

static void take_outcome(struct reply *reply, const struct record *record)
{
    struct put *put = &reply->puts[reply->taken];

    if (record->type == RECORD_REFUSED) {
        put->refusal = record->mode && record->mode < 4096 ? (int)record->mode : EIO;
    } else if (put->row) {
        put->row->guest = (struct side){put->version, stamp_of(record), record->mode, true};
        reply->workspace->has_read_guest = true;
    }
}

static int take_record(void *context, const struct record *record, struct error *err)
{
    struct reply *reply = context;
    struct workspace *workspace = reply->workspace;
    bool is_entry = record->type == RECORD_ENTRY || record->type == RECORD_REFUSED;

    if (reply->has_ended || reply->expects_mark != (record->type == RECORD_MARK))
        return malformed(err);
    if (record->type == RECORD_MARK) {
        free(workspace->mark);
        workspace->mark = text_format("%.*s", MARK_LIMIT, record->path);
        workspace->booted_ns = record->changed_ns;
        reply->expects_mark = false;
        return 0;
    }
    if (record->type == RECORD_END) {
        reply->has_ended = true;
        return 0;
    }
    if (reply->is_scan)
        return is_entry ? take_listed(reply, record, err) : malformed(err);
    if (reply->taken == reply->count)
        return malformed(err);
    if (reply->rows && record->type == RECORD_CONTENT)
        return begin_content(reply, record, err);
    if (reply->rows && record->type == RECORD_ENTRY)
        take_looked_at(reply, record);
    else if (reply->puts && is_entry)
        take_outcome(reply, record);
    else
        return malformed(err);
    reply->taken++;
    return 0;
}

void reply_begin(struct reply *reply)
{
    reply->reader = (struct record_reader){take_record, take_content, reply};
    reply->writer = (struct object_writer)OBJECT_WRITER_NONE;
}

int reply_take(void *context, struct bytes piece, struct error *err)
{
    struct reply *reply = context;

    return record_reader_feed(&reply->reader, piece, err);
}

int reply_finish(const struct reply *reply, struct error *err)
{
    return reply->has_ended && (reply->is_scan || reply->taken == reply->count) ? 0
                                                                                : malformed(err);
}

void reply_free(struct reply *reply)
{
    if (!reply->reader.context)
        return;
    record_reader_free(&reply->reader);
    object_writer_free(&reply->writer);
}

#include "protocol/config/backup_list.h"

#include "protocol/codec/schema.h"

SCHEMA(backup_head, FIELDS(FIELD(created_at_ms), FIELD(list, LENIENT)), .format = BACKUP_FORMAT);
SCHEMA(backup_attributes, FIELDS(FIELD(mode), FIELD(sum, OPTIONAL), FIELD(size, OPTIONAL),
                                 FIELD(written_ns, OPTIONAL)));
SCHEMA(backup_entry, FIELDS(FIELD(path), OBJECT(attributes, backup_attributes)));

static int check_list(void *value, struct arena *arena, struct error *err)
{
    const struct backup_list *list = value;

    FOR_EACH (entry, list->entries) {
        auto_free char *framed = text_format("/%s/", entry->path);
        const char *sum = entry->attributes.sum;

        if (strstr(framed, "//") || strstr(framed, "/../") || strstr(framed, "/./") ||
            (sum && !digest_is_valid(sum)))
            return error_say(err, EBADMSG, "the backup's list of files has the bad entry %.200s",
                             entry->path);
    }
    return 0;
}

WRAPPER_SCHEMA(backup_list, FIELDS(MAP(entries, backup_entry)), .check = check_list);

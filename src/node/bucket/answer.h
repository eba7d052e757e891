/* Reads S3's XML answers. It does no I/O. */
#pragma once

#include "lib/base/arena.h"

/* An object or an unfinished upload in a listing. Each member is an element's text, or NULL. */
struct answer_item {
    const char *key, *size, *etag, *last_modified, *upload_id, *initiated;
};

/* The elements that berth reads. Each is "" if the answer lacks it. */
struct answer {
    const char *root; /* the name of the top element */
    const char *code, *upload_id, *is_truncated;
    const char *next_continuation_token, *next_key_marker, *next_upload_id_marker;
    struct {
        LIST_MEMBERS(struct answer_item);
    } entries;
};

#define EMPTY_ANSWER ((struct answer){"", "", "", "", "", "", ""})

/* False, with an empty answer, if the XML is malformed, nests deeply or has a DOCTYPE. */
bool answer_parse(struct bytes xml, struct arena *arena, struct answer *ret);

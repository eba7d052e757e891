#include "node/bucket/answer.h"

#include <expat.h>

#define DEPTH_LIMIT 16

struct reading {
    XML_Parser parser;
    struct arena *arena;
    struct answer answer;
    struct answer_item *item; /* NULL outside one */
    int depth;
    struct buffer text;
};

static void on_start(void *context, const char *name, const char **attributes)
{
    struct reading *reading = context;

    buffer_drop_front(&reading->text, reading->text.len);
    if (++reading->depth > DEPTH_LIMIT)
        XML_StopParser(reading->parser, XML_FALSE);
    else if (reading->depth == 1)
        reading->answer.root = arena_text(reading->arena, name);
    else if (reading->depth == 2 && (text_equal(name, "Contents") || text_equal(name, "Upload")))
        reading->item = LIST_ADD(reading->arena, &reading->answer.entries, {0});
}

struct element {
    const char *name;
    const char **member;
};

static void keep_text(struct reading *reading, const char *name, const struct element *elements)
{
    for (; elements->name; elements++) {
        if (text_equal(name, elements->name))
            *elements->member = arena_text(reading->arena, buffer_text(&reading->text));
    }
}

static void on_end(void *context, const char *name)
{
    struct reading *reading = context;
    struct answer *answer = &reading->answer;
    struct answer_item *item = reading->item;

    if (item && reading->depth == 3) {
        const struct element elements[] = {
            {"Key", &item->key},
            {"Size", &item->size},
            {"ETag", &item->etag},
            {"LastModified", &item->last_modified},
            {"UploadId", &item->upload_id},
            {"Initiated", &item->initiated},
            {0},
        };
        keep_text(reading, name, elements);
    } else if (!item && reading->depth == 2) {
        const struct element elements[] = {
            {"Code", &answer->code},
            {"UploadId", &answer->upload_id},
            {"IsTruncated", &answer->is_truncated},
            {"NextContinuationToken", &answer->next_continuation_token},
            {"NextKeyMarker", &answer->next_key_marker},
            {"NextUploadIdMarker", &answer->next_upload_id_marker},
            {0},
        };
        keep_text(reading, name, elements);
    }
    if (reading->depth-- == 2)
        reading->item = NULL;
}

static void on_text(void *context, const char *text, int length)
{
    buffer_append(&((struct reading *)context)->text, bytes_of(text, length));
}

/* Only a DOCTYPE can declare entities, so refusing it leaves none to expand. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    XML_StopParser(((struct reading *)context)->parser, XML_FALSE);
}

bool answer_parse(struct bytes xml, struct arena *arena, struct answer *ret)
{
    struct reading reading = {XML_ParserCreate("UTF-8"), arena, EMPTY_ANSWER};

    if (!reading.parser)
        abort();
    /* A slow server sends blanks to keep the connection alive, even before the declaration. */
    for (struct bytes blank; xml.len && xml.ptr[0] <= ' ' && bytes_take(&xml, 1, &blank);)
        continue;
    XML_SetUserData(reading.parser, &reading);
    XML_SetElementHandler(reading.parser, on_start, on_end);
    XML_SetCharacterDataHandler(reading.parser, on_text);
    XML_SetStartDoctypeDeclHandler(reading.parser, on_doctype);

    bool is_whole =
        XML_Parse(reading.parser, (const char *)xml.ptr, (int)xml.len, XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(reading.parser);
    buffer_free(&reading.text);
    *ret = is_whole ? reading.answer : EMPTY_ANSWER;
    return is_whole;
}

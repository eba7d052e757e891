#include "node/bucket/answer.h"

#include <expat.h>

#define DEPTH_LIMIT 16

struct reading {
    XML_Parser parser;
    json_t *answer;
    json_t *item; /* borrowed; NULL outside one */
    int depth;
    struct buffer text;
};

static void on_start(void *context, const char *name, const char **attributes)
{
    struct reading *reading = context;

    buffer_drop_front(&reading->text, reading->text.len);
    if (++reading->depth > DEPTH_LIMIT) {
        XML_StopParser(reading->parser, XML_FALSE);
    } else if (reading->depth == 1) {
        json_object_set_new(reading->answer, "root", json_string(name));
    } else if (reading->depth == 2 &&
               (text_equal(name, "Contents") || text_equal(name, "Upload"))) {
        reading->item = json_object();
        json_array_append_new(json_object_get(reading->answer, "items"), reading->item);
    }
}

static void on_end(void *context, const char *name)
{
    struct reading *reading = context;
    json_t *owner = reading->item ? reading->item : json_object_get(reading->answer, "fields");

    if (reading->depth == (reading->item ? 3 : 2))
        json_object_set_new(owner, name, json_string(buffer_text(&reading->text)));
    if (reading->depth-- == 2)
        reading->item = NULL;
}

static void on_text(void *context, const char *text, int length)
{
    buffer_append(&((struct reading *)context)->text, bytes_of(text, length));
}

/* Without one there are no entities to expand. */
static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    XML_StopParser(((struct reading *)context)->parser, XML_FALSE);
}

json_t *answer_parse(struct bytes xml)
{
    auto_json json_t *answer = json_pack("{s{} s[]}", "fields", "items");
    struct reading reading = {XML_ParserCreate("UTF-8"), answer};

    if (!reading.parser)
        abort();
    /* Blanks keep a slow answer's connection alive, and may come before the declaration. */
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
    return is_whole ? take_pointer(answer) : NULL;
}

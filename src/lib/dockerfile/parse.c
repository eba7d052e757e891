#include <ctype.h>
#include <strings.h>

#include "lib/dockerfile/dockerfile.h"

/* Each with the flags that it takes. */
static const char *const keywords[][2] = {
    {"FROM", " platform "},
    {"RUN", " mount network "},
    {"COPY", " from chown chmod link parents exclude "},
    {"ADD", " chown chmod link exclude "},
    {"HEALTHCHECK", " interval timeout start-period start-interval retries "},
    {"ARG"},
    {"ENV"},
    {"LABEL"},
    {"USER"},
    {"WORKDIR"},
    {"SHELL"},
    {"CMD"},
    {"ENTRYPOINT"},
    {"EXPOSE"},
    {"VOLUME"},
    {"STOPSIGNAL"},
    {"MAINTAINER"},
};

struct reader {
    char *rest;
    int line;
    char escape;
    const char *line_end;
};

static char *next_line(struct reader *reader)
{
    char *line = strsep(&reader->rest, reader->line_end);
    size_t length = line ? strlen(line) : 0;

    reader->line += line != NULL;
    if (length && line[length - 1] == '\r')
        line[length - 1] = '\0';
    return line;
}

static char *skip_spaces(char *text)
{
    return text + strspn(text, " \t");
}

static char *trim_end(char *text)
{
    for (size_t length = strlen(text); length && strchr(" \t", text[length - 1]);)
        text[--length] = '\0';
    return text;
}

/* "# escape=`" and its kin count only before anything else. */
static int read_directives(struct reader *reader, struct error *err)
{
    while (reader->rest && *reader->rest == '#') {
        char *value = skip_spaces(next_line(reader) + 1);
        const char *name = trim_end(strsep(&value, "="));

        if (!value)
            break;
        value = trim_end(skip_spaces(value));
        if (strcasecmp(name, "escape") == 0 && (text_equal(value, "`") || text_equal(value, "\\")))
            reader->escape = *value;
        else if (strcasecmp(name, "syntax") == 0 && !strstr(value, "docker/dockerfile"))
            return bad_dockerfile(err, "line %d: only Docker's own syntax is supported",
                                  reader->line);
    }
    return 0;
}

/* Joins continued lines. Gives the number of the first, or 0 at the end. */
static int read_logical_line(struct reader *reader, struct buffer *into)
{
    int first = 0;

    for (char *line; (line = next_line(reader));) {
        if (!*skip_spaces(line) || *skip_spaces(line) == '#')
            continue;
        first = first ? first : reader->line;

        size_t length = strlen(trim_end(line));
        bool goes_on = line[length - 1] == reader->escape;
        buffer_append(into, bytes_of(line, length - goes_on));
        if (!goes_on)
            break;
    }
    return first;
}

static int read_flags(char **text, const char *keyword, const char *known, char escape,
                      json_t *flags, struct error *err)
{
    auto_json json_t *words = words_split(*text, escape);

    for (size_t i = 0; text_starts_with(*text, "--"); i++) {
        const char *word = json_string_value(json_array_get(words, i)),
                   *equals = strchrnul(word, '=');
        auto_free char *name = bytes_to_text(bytes_of(word + 2, equals - word - 2));
        auto_free char *spaced = text_format(" %s ", name);

        if (!known || !strstr(known, spaced) || strchr(name, ' '))
            return bad_dockerfile(err, "%s --%.64s is not supported", keyword, name);
        if (!json_object_get(flags, name))
            json_object_set_new(flags, name, json_array());
        json_array_append_new(json_object_get(flags, name),
                              json_string(*equals ? equals + 1 : "true"));
        *text = skip_spaces(*text + strlen(word));
    }
    return 0;
}

/* NULL unless the text is an array of strings. */
static json_t *read_list(const char *text)
{
    auto_json json_t *list = *text == '[' ? json_loads(text, 0, NULL) : NULL;

    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!json_is_string(json_array_get(list, i)))
            return NULL;
    }
    return take_pointer(list);
}

static int read_heredocs(struct reader *reader, const char *text, json_t *heredocs,
                         struct error *err)
{
    auto_json json_t *words = words_split(text, reader->escape);

    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i)), *line;
        auto_free char *name = heredoc_name(word);
        auto_buffer struct buffer content = {0};

        if (!name)
            continue;
        while ((line = next_line(reader))) {
            line += strstr(word, "<<-") ? strspn(line, "\t") : 0;
            if (text_equal(line, name))
                break;
            buffer_printf(&content, "%s\n", line);
        }
        if (!line)
            return bad_dockerfile(err, "no line %.64s ends the heredoc", name);
        json_array_append_new(heredocs,
                              json_pack("{ss ss sb}", "name", name, "content",
                                        buffer_text(&content), "expands", !strpbrk(word, "'\"")));
    }
    return 0;
}

static int read_instruction(struct reader *reader, char *text, json_t *instruction,
                            struct error *err)
{
    size_t length = strcspn(text = skip_spaces(text), " \t"), kind = 0;

    while (kind < COUNT_OF(keywords) && (strlen(keywords[kind][0]) != length ||
                                         strncasecmp(text, keywords[kind][0], length) != 0))
        kind++;
    if (kind == COUNT_OF(keywords))
        return bad_dockerfile(err, "%.*s is not a supported instruction", (int)min_size(length, 64),
                              text);

    const char *keyword = keywords[kind][0];
    json_t *flags = json_object(), *heredocs = json_array();
    json_object_update_new(instruction, json_pack("{ss so so}", "keyword", keyword, "flags", flags,
                                                  "heredocs", heredocs));
    text = trim_end(skip_spaces(text + length));
    if (!text_equal(keyword, "CMD") && !text_equal(keyword, "ENTRYPOINT") &&
        read_flags(&text, keyword, keywords[kind][1], reader->escape, flags, err) < 0)
        return error_pass(err);
    if (!*text)
        return bad_dockerfile(err, "%s needs an argument", keyword);

    json_t *list = read_list(text);
    json_object_update_new(instruction, json_pack("{ss so*}", "text", text, "list", list));
    if (!list &&
        (text_equal(keyword, "RUN") || text_equal(keyword, "COPY") || text_equal(keyword, "ADD")))
        return read_heredocs(reader, text, heredocs, err);
    return 0;
}

static int check_place(const json_t *instructions, const char *keyword, int *stages,
                       struct error *err)
{
    *stages += text_equal(keyword, "FROM");
    if (!*stages && !text_equal(keyword, "ARG"))
        return bad_dockerfile(err, "only ARG may come before the first FROM");
    if (*stages > STAGE_LIMIT || json_array_size(instructions) > INSTRUCTION_LIMIT)
        return bad_dockerfile(err, "a Dockerfile has at most %d stages and %d instructions",
                              STAGE_LIMIT, INSTRUCTION_LIMIT);
    return 0;
}

int dockerfile_parse(struct bytes text, json_t **ret, struct error *err)
{
    if (text.len > DOCKERFILE_LIMIT)
        return bad_dockerfile(err, "a Dockerfile has at most %d bytes", (int)DOCKERFILE_LIMIT);
    if (text.len && memchr(text.ptr, '\0', text.len))
        return bad_dockerfile(err, "the Dockerfile holds a NUL; save it as UTF-8, not UTF-16");

    /* A comment in another encoding does no harm. */
    auto_json json_t *unicode = json_from_bytes(text);
    auto_free char *copy = text_copy(json_string_value(unicode));
    auto_json json_t *instructions = json_array();
    struct reader reader = {
        copy + (text_starts_with(copy, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0), 0, '\\',
        strchr(copy, '\n') ? "\n" : "\r"};
    int stages = 0;

    if (read_directives(&reader, err) < 0)
        return error_pass(err);
    for (;;) {
        auto_buffer struct buffer joined = {0};
        int line = read_logical_line(&reader, &joined);

        if (!line)
            break;
        auto_free char *logical = text_copy(buffer_text(&joined));
        json_t *instruction = json_pack("{si}", "line", line);
        json_array_append_new(instructions, instruction);
        if (read_instruction(&reader, logical, instruction, err) < 0 ||
            check_place(instructions, json_get_text(instruction, "keyword", ""), &stages, err) < 0)
            return error_wrap(err, "line %d", line);
    }
    if (!stages)
        return bad_dockerfile(err, "the Dockerfile has no FROM");
    *ret = json_pack("{si sO}", "escape", reader.escape, "instructions", instructions);
    return 0;
}

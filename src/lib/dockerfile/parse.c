#include <ctype.h>
#include <strings.h>

#include "lib/base/utf8.h"
#include "lib/dockerfile/dockerfile.h"
#include "protocol/codec/codec.h"

/* Each keyword, and the flags that it takes with a space around each. */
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
    struct arena *arena; /* for the result */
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

/* A directive, such as "# escape=`", counts only at the top of the file. */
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

static int read_flags(struct reader *reader, char **text, const char *known,
                      struct instruction *instruction, struct error *err)
{
    auto_arena struct arena scratch = {0};
    struct text_list words = words_split(*text, reader->escape, &scratch);

    for (size_t i = 0; i < words.count && text_starts_with(*text, "--"); i++) {
        const char *word = words.items[i], *equals = strchrnul(word, '=');
        auto_free char *name = bytes_to_text(bytes_of(word + 2, equals - word - 2));
        auto_free char *spaced = text_format(" %s ", name);

        if (!known || !strstr(known, spaced) || strchr(name, ' '))
            return bad_dockerfile(err, "%s --%.64s is not supported", instruction->keyword, name);
        LIST_ADD(reader->arena, &instruction->flags,
                 {arena_text(reader->arena, name),
                  *equals ? arena_text(reader->arena, equals + 1) : "true"});
        *text = skip_spaces(*text + strlen(word));
    }
    return 0;
}

static int read_heredocs(struct reader *reader, struct instruction *instruction, struct error *err)
{
    auto_arena struct arena scratch = {0};
    struct text_list words = words_split(instruction->text, reader->escape, &scratch);

    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i], *line;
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
        LIST_ADD(reader->arena, &instruction->heredocs,
                 {arena_text(reader->arena, name), arena_text(reader->arena, buffer_text(&content)),
                  .expands = !strpbrk(word, "'\"")});
    }
    return 0;
}

static int read_instruction(struct reader *reader, char *text, struct instruction *instruction,
                            struct error *err)
{
    size_t length = strcspn(text = skip_spaces(text), " \t"), kind = 0;

    while (kind < COUNT_OF(keywords) && (strlen(keywords[kind][0]) != length ||
                                         strncasecmp(text, keywords[kind][0], length) != 0))
        kind++;
    if (kind == COUNT_OF(keywords))
        return bad_dockerfile(err, "%.*s is not a supported instruction", (int)min_size(length, 64),
                              text);

    const char *keyword = instruction->keyword = keywords[kind][0];
    text = trim_end(skip_spaces(text + length));
    if (!text_equal(keyword, "CMD") && !text_equal(keyword, "ENTRYPOINT") &&
        read_flags(reader, &text, keywords[kind][1], instruction, err) < 0)
        return error_pass(err);
    if (!*text)
        return bad_dockerfile(err, "%s needs an argument", keyword);

    /* Text that is no JSON array of strings is left to the shell. */
    struct error ignored;
    instruction->text = arena_text(reader->arena, text);
    if (*text == '[')
        (void)text_list_decode(bytes_of_text(text), reader->arena, &instruction->list, &ignored);
    if (!instruction->list.items &&
        (text_equal(keyword, "RUN") || text_equal(keyword, "COPY") || text_equal(keyword, "ADD")))
        return read_heredocs(reader, instruction, err);
    return 0;
}

/* number counts from 1. */
static int check_place(size_t number, const char *keyword, int *stages, struct error *err)
{
    *stages += text_equal(keyword, "FROM");
    if (!*stages && !text_equal(keyword, "ARG"))
        return bad_dockerfile(err, "only ARG may come before the first FROM");
    if (*stages > STAGE_LIMIT || number > INSTRUCTION_LIMIT)
        return bad_dockerfile(err, "a Dockerfile has at most %d stages and %d instructions",
                              STAGE_LIMIT, INSTRUCTION_LIMIT);
    return 0;
}

int dockerfile_parse(struct bytes text, struct arena *arena, struct dockerfile *ret,
                     struct error *err)
{
    if (text.len > DOCKERFILE_LIMIT)
        return bad_dockerfile(err, "a Dockerfile has at most %d bytes", (int)DOCKERFILE_LIMIT);
    if (text.len && memchr(text.ptr, '\0', text.len))
        return bad_dockerfile(err, "the Dockerfile holds a NUL; save it as UTF-8, not UTF-16");

    /* Text that is not UTF-8 is repaired and not refused, since it is mostly in a comment. */
    auto_buffer struct buffer repaired = {0};
    utf8_append_repaired(&repaired, bytes_skip_byte_order_mark(text));

    struct reader reader = {(char *)repaired.ptr, 0, '\\',
                            strchr(buffer_text(&repaired), '\n') ? "\n" : "\r", arena};
    struct instruction_list instructions = {0};
    int stages = 0;

    if (read_directives(&reader, err) < 0)
        return error_pass(err);
    for (;;) {
        auto_buffer struct buffer joined = {0};
        int line = read_logical_line(&reader, &joined);

        if (!line)
            break;
        auto_free char *logical = text_copy(buffer_text(&joined));
        struct instruction *instruction = LIST_ADD(arena, &instructions, {line});
        if (read_instruction(&reader, logical, instruction, err) < 0 ||
            check_place(instructions.count, instruction->keyword, &stages, err) < 0)
            return error_wrap(err, "line %d", line);
    }
    if (!stages)
        return bad_dockerfile(err, "the Dockerfile has no FROM");
    *ret = (struct dockerfile){reader.escape, instructions};
    return 0;
}

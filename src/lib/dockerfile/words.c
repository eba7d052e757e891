#include "lib/dockerfile/words.h"

#include <ctype.h>
#include <fnmatch.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define NESTING_LIMIT 16
/* A longer value is not trimmed, because each of its lengths is tried against the pattern. */
#define TRIMMED_LIMIT 4096

struct text_list words_split(const char *text, char escape, struct arena *arena)
{
    struct text_list words = {0};

    while (*(text += strspn(text, " \t"))) {
        const char *start = text;

        for (char quote = 0; *text && (quote || !strchr(" \t", *text)); text++) {
            if (*text == escape && quote != '\'' && text[1])
                text++;
            else if (quote ? *text == quote : *text == '"' || *text == '\'')
                quote = (char)(quote ? 0 : *text);
        }
        LIST_ADD(arena, &words, arena_text_of_bytes(arena, bytes_of(start, text - start)));
    }
    return words;
}

char *heredoc_name(const char *word)
{
    word += strspn(word, "0123456789");
    if (!text_starts_with(word, "<<"))
        return NULL;
    word += word[2] == '-' ? 3 : 2;

    size_t length = strlen(word);
    if (length > 2 && strchr("'\"", *word) && word[length - 1] == *word)
        return bytes_to_text(bytes_of(word + 1, length - 2));
    return length && !isdigit((unsigned char)*word) && !word[strspn(word, NAME_CHARACTERS ".-")]
               ? text_copy(word)
               : NULL;
}

struct scanner {
    const struct expansion *how;
    const char *at;
    int depth;
};

static int scan(struct scanner *scanner, char stop, struct buffer *out, struct error *err);

/* mark is # or %, doubled for the longest match. */
static void append_trimmed(const char *value, const char *mark, const char *pattern,
                           struct buffer *out)
{
    size_t length = strlen(value);

    for (size_t i = 0; length <= TRIMMED_LIMIT && i <= length; i++) {
        size_t size = mark[1] == mark[0] ? length - i : i;
        auto_free char *part =
            bytes_to_text(bytes_of(*mark == '#' ? value : value + length - size, size));

        if (fnmatch(pattern, part, 0) == 0) {
            buffer_append(out, bytes_of(*mark == '#' ? value + size : value, length - size));
            return;
        }
    }
    buffer_append(out, bytes_of_text(value));
}

static int scan_modifier(struct scanner *scanner, const char *name, const char *value,
                         struct buffer *out, struct error *err)
{
    auto_buffer struct buffer word = {0};
    bool has_colon = *scanner->at == ':';
    const char *mark = scanner->at += has_colon;
    bool is_set = value && (*value || !has_colon);

    if (!*mark || !strchr(has_colon ? "-+?" : "-+?#%", *mark))
        return bad_dockerfile(err, "${%.64s...} takes only -, +, ?, # and %%", name);
    scanner->at += strchr("#%", *mark) && mark[1] == *mark ? 2 : 1;
    if (scan(scanner, '}', &word, err) < 0)
        return error_pass(err);
    if (*mark == '?' && !is_set)
        return bad_dockerfile(err, "%.64s is not set: %.200s", name, buffer_text(&word));
    if (*mark == '#' || *mark == '%')
        append_trimmed(value ? value : "", mark, buffer_text(&word), out);
    else
        buffer_printf(out, "%s",
                      *mark == '+' ? is_set ? buffer_text(&word) : ""
                      : is_set     ? value
                                   : buffer_text(&word));
    return 0;
}

static int scan_variable(struct scanner *scanner, struct buffer *out, struct error *err)
{
    bool is_braced = *scanner->at == '{';
    size_t length = strspn(scanner->at += is_braced, NAME_CHARACTERS);
    auto_free char *name = bytes_to_text(bytes_of(scanner->at, length));
    const char *value = variables_get(scanner->how->variables, name);

    if (!value)
        value = variables_get(scanner->how->defaults, name);
    scanner->at += length;
    if (is_braced && (!length || *scanner->at != '}'))
        return scan_modifier(scanner, name, value, out, err);
    scanner->at += is_braced;
    buffer_printf(out, "%s", !length ? "$" : value ? value : "");
    return 0;
}

/* Expands up to stop, which is a quote, a brace or the end of the text, and skips that. */
static int scan(struct scanner *scanner, char stop, struct buffer *out, struct error *err)
{
    const struct expansion *how = scanner->how;
    int result =
        ++scanner->depth > NESTING_LIMIT ? bad_dockerfile(err, "a word nests too deep") : 0;

    while (result == 0 && *scanner->at != stop) {
        char next = *scanner->at;
        bool is_literal = stop == '\'', is_bare = !is_literal && stop != '"' && !how->keeps_quotes;

        if (!next)
            return bad_dockerfile(err, "a closing %c is missing", stop);
        if (out->len > WORD_LIMIT)
            return bad_dockerfile(err, "a word has at most %d bytes", (int)WORD_LIMIT);
        scanner->at++;
        if (next == '$' && !is_literal)
            result = scan_variable(scanner, out, err);
        else if ((next == '"' || next == '\'') && is_bare)
            result = scan(scanner, next, out, err);
        else if (next == how->escape && !is_literal && *scanner->at &&
                 (is_bare || *scanner->at == '$' || *scanner->at == next || *scanner->at == stop))
            buffer_append(out, bytes_of(scanner->at++, 1));
        else
            buffer_append(out, bytes_of(&next, 1));
    }
    scanner->depth--;
    scanner->at += result == 0 && stop;
    return result;
}

int word_expand(const char *word, const struct expansion *how, char **ret, struct error *err)
{
    auto_buffer struct buffer out = {0};

    if (scan(&(struct scanner){how, word}, '\0', &out, err) < 0)
        return error_pass(err);
    *ret = text_copy(buffer_text(&out));
    return 0;
}

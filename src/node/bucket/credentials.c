#include "node/bucket/credentials.h"

#include "lib/base/key_values.h"
#include "lib/base/log.h"
#include "lib/config/bucket_url.h"

#define FILE_LIMIT (4 * MIB)

static const char *const names[] = BUCKET_VARIABLES;

static char **field_of(struct secret *pair, size_t index)
{
    char **fields[] = {&pair->aws_key_id, &pair->value, &pair->aws_session_token};

    return fields[index];
}

static int check(struct secret *pair, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        for (const char *at = *field_of(pair, i); at && *at; at++) {
            if (*at <= ' ' || *at > '~')
                return error_say(err, EINVAL, "%s has a blank or a character that is not ASCII",
                                 names[i]);
        }
    }
    if (!pair->aws_key_id || !pair->value)
        return error_say(err, EINVAL, "it needs both %s and %s", names[0], names[1]);
    return 0;
}

static void take(struct secret *pair, size_t index, const char *value)
{
    if (value && *value && !*field_of(pair, index))
        *field_of(pair, index) = text_copy(value);
}

int credentials_parse(struct bytes text, struct secret *pair, struct error *err)
{
    auto_key_value_reader struct key_value_reader reader =
        key_value_reader_new(text, SYNTAX_OF_CREDENTIALS);

    for (struct key_value line; key_value_next(&reader, &line);) {
        if (*line.key == '[' && pair->aws_key_id)
            break;
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            if (strcasecmp(line.key, names[i]) == 0)
                take(pair, i, line.value);
        }
    }
    return check(pair, err);
}

static int read_environment(struct secret *pair, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        take(pair, i, getenv(names[i]));
    return check(pair, err);
}

static int read_folder(int folder, struct secret *pair, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        auto_buffer struct buffer text = {0};

        if (file_read(folder, names[i], FILE_LIMIT, &text, err) < 0 && err->code != ENOENT)
            return error_pass(err);

        auto_free char *value = text_copy(buffer_text(&text));
        take(pair, i, key_value_trim_quotes(value));
    }
    return check(pair, err);
}

static int read_path(const char *path, struct secret *pair, struct error *err)
{
    auto_fd int folder = folder_open(AT_FDCWD, path, err);
    auto_buffer struct buffer text = {0};

    if (folder >= 0 ? read_folder(folder, pair, err) < 0
                    : file_read(AT_FDCWD, path, FILE_LIMIT, &text, err) < 0 ||
                          credentials_parse(buffer_bytes(&text), pair, err) < 0)
        return error_wrap(err, "bucket-credentials");
    return 0;
}

int credentials_open(struct credentials *credentials, const char *path, struct error *err)
{
    *credentials = (struct credentials){path, PTHREAD_MUTEX_INITIALIZER};
    if (path)
        return read_path(path, &credentials->pair, err);
    return read_environment(&credentials->pair, err) < 0
               ? error_wrap(err, "set bucket-credentials, or mend the environment")
               : 0;
}

static bool are_equal(struct secret *one, struct secret *other)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *first = *field_of(one, i), *second = *field_of(other, i);

        if ((first || second) && !text_equal(first, second))
            return false;
    }
    return true;
}

uint64_t credentials_refresh(struct credentials *credentials)
{
    struct secret fresh = {0};
    struct error err;

    if (!credentials->path)
        return 0;

    scoped_lock(&credentials->lock);
    bool is_unreadable = read_path(credentials->path, &fresh, &err) < 0;
    if (is_unreadable && !credentials->is_unreadable)
        log_warning("%s; going on with the earlier ones", err.text);
    credentials->is_unreadable = is_unreadable;
    if (is_unreadable || are_equal(&fresh, &credentials->pair)) {
        credentials_free(&fresh);
        return credentials->version;
    }
    credentials_free(&credentials->pair);
    credentials->pair = fresh;
    return ++credentials->version;
}

void credentials_free(struct secret *pair)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        free(take_pointer(*field_of(pair, i)));
}

#include "bucket/credentials.h"

#include "bucket/bucket.h"

#define BLANKS " \t\r\"'"

static const char *const names[] = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
                                    "AWS_SESSION_TOKEN"};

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

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
        text[--length] = '\0';
    return text;
}

static void take(struct secret *pair, size_t index, const char *value)
{
    if (value && *value && !*field_of(pair, index))
        *field_of(pair, index) = text_copy(value);
}

int credentials_parse(struct bytes text, struct secret *pair, struct error *err)
{
    auto_free char *lines = bytes_to_text(text);
    char *rest = lines + (text_starts_with(lines, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);

    for (char *value; (value = strsep(&rest, "\n"));) {
        const char *name = trim(strsep(&value, "="));

        if (*name == '[' && pair->aws_key_id)
            break;
        for (size_t i = 0; value && i < COUNT_OF(names); i++) {
            if (strcasecmp(name, names[i]) == 0)
                take(pair, i, trim(value));
        }
    }
    return check(pair, err);
}

int credentials_from_environment(struct secret *pair, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        take(pair, i, getenv(names[i]));
    return check(pair, err);
}

void credentials_free(struct secret *pair)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        free(take_pointer(*field_of(pair, i)));
}

void bucket_forget_environment(void)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *value = getenv(names[i]);

        /* /proc shows the bytes that the process started with. */
        if (value)
            explicit_bzero(value, strlen(value));
        (void)unsetenv(names[i]);
    }
}

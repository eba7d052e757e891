#include "lib/base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/io.h"

static const char *program_name = "berth";
static _Thread_local char request_id[REQUEST_ID_LIMIT + 1];

static char *log_as_text(const struct log_message *entry)
{
    return text_format("%s %s %s: %s%s%s", entry->time, entry->program, entry->level,
                       entry->request, *entry->request ? ": " : "", entry->message);
}

static char *(*format_entry)(const struct log_message *entry) = log_as_text;

void log_set_name(const char *program)
{
    program_name = program;
}

void log_set_request(const char *id)
{
    text_set(request_id, sizeof(request_id), id);
}

const char *log_request(void)
{
    return request_id;
}

void log_set_format(char *(*format)(const struct log_message *entry))
{
    format_entry = format;
}

void log_line(const char *level, const char *format, ...)
{
    char now[TIMESTAMP_SIZE];
    char message[2048];
    va_list arguments;

    clock_format(clock_wall_ms(), now);
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    auto_free char *line =
        format_entry(&(struct log_message){now, program_name, level, request_id, message});
    size_t length = 0;
    for (; line[length]; length++) {
        if ((unsigned char)line[length] < ' ' || line[length] == 0x7f)
            line[length] = '?';
    }
    line[length++] = '\n';
    /* A log that cannot be written has nowhere to say so. */
    int ignored = io_write_all(STDERR_FILENO, bytes_of(line, length), 0);
    (void)ignored;
}

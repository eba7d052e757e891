#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/io.h"

static const char *program_name = "berth";

void log_set_name(const char *program)
{
    program_name = program;
}

void log_line(const char *level, const char *format, ...)
{
    char now[TIMESTAMP_SIZE];
    char line[2048];
    va_list arguments;

    clock_format(clock_wall_ms(), now);
    int head = snprintf(line, sizeof(line), "%s %s %s: ", now, program_name, level);
    va_start(arguments, format);
    (void)vsnprintf(line + head, sizeof(line) - head, format, arguments);
    va_end(arguments);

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

#include "lib/base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "lib/base/memory.h"

int error_format(struct error *err, enum error_style style, int code, const char *reason,
                 const char *format, ...)
{
    char head[sizeof(err->text)];
    char tail[sizeof(err->text)] = "";
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(head, sizeof(head), format, arguments);
    va_end(arguments);

    if (style == ERROR_CONTEXT) {
        text_set(tail, sizeof(tail), err->text);
    } else {
        err->code = code > 0 ? code : code < 0 ? -code : EIO;
        text_set(err->reason, sizeof(err->reason), reason);
        if (style == ERROR_SYSTEM)
            text_set(tail, sizeof(tail), strerror(err->code));
    }
    if (snprintf(err->text, sizeof(err->text), "%s%s%s", head, *tail ? ": " : "", tail) < 0)
        err->text[0] = '\0';
    return -err->code;
}

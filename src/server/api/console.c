#include "server/api/console.h"

#include "protocol/reasons.h"
#include "server/api/native/errors.h"

/* Inline styles are allowed because xterm.js writes style elements. */
#define POLICY                                                                                     \
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self';" \
    " img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

static int redirect(struct api_request *request, struct error *err)
{
    http_add_field(request->http, "Location", "console/");
    http_reply(request->http, 302, NULL, bytes_of(NULL, 0));
    return 0;
}

static int serve_file(struct api_request *request, struct error *err)
{
    auto_free char *name = bytes_to_text(request->parameters[0]);
    const struct console_file *file = console_files;

    while (file->name && !text_equal(file->name, *name ? name : "index.html"))
        file++;
    if (!file->name)
        return error_refuse(err, ENOENT, REASON_NO_ROUTE, "the console has no such file");
    http_add_field(request->http, "Content-Security-Policy", POLICY);
    http_add_field(request->http, "X-Content-Type-Options", "nosniff");
    http_add_field(request->http, "Referrer-Policy", "no-referrer");
    http_add_field(request->http, "Cache-Control", "no-cache");
    http_reply(request->http, 200, file->type, bytes_of(file->content, file->size));
    return 0;
}

static const struct route routes[] = {
    {"GET", "/", redirect, .access = ACCESS_PUBLIC},
    {"GET", "/console", redirect, .access = ACCESS_PUBLIC},
    {"GET", "/console/{rest}", serve_file, .access = ACCESS_PUBLIC},
    {NULL},
};

const struct dialect console_dialect = {.tables = ROUTE_TABLES(routes), .report = native_report};

/* What a user gives an import or a build, whichever API the request came by. */
#pragma once

#include "protocol/images/template.h"

/* A client may put the Dockerfile under this name among a build's files, where no COPY sees it. */
#define CONTEXT_HIDDEN_DOCKERFILE ".berth.Dockerfile"

/* Settings for the new template. A list whose items are NULL and a number that is 0 ask for
 * nothing. An empty list removes the command that the template would inherit. */
struct template_wishes {
    struct text_list start, ready;
    int64_t timeout_ms; /* for ready to succeed */
    struct sandbox_size size;
};

/* It has a username and a password, or an identity token. What it lacks is NULL. */
struct registry_credential {
    const char *username, *password;
    const char *identity_token;
};

struct registry_login {
    const char *host;
    struct registry_credential credential;
};

/* Its JSON is {HOST: CREDENTIAL}. A part of the wrong type counts as missing. */
struct registry_logins {
    LIST_MEMBERS(struct registry_login);
};

MESSAGE(registry_credential);
MESSAGE(registry_login);
MESSAGE(registry_logins);

/* NULL if there is none for this host. */
const struct registry_credential *registry_logins_find(struct registry_logins logins,
                                                       const char *host);

/* A command for a shell, or a JSON array of strings, as an argv. Its items are never NULL, and ""
 * gives an empty list. */
struct text_list argv_of_text(const char *text, struct arena *arena);

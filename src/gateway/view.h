/* One policy, as the gateway uses it. It never changes, so a request can keep the one it began
 * under. */
#pragma once

#include "gateway/mask.h"
#include "lib/policy/access.h"

struct view {
    _Atomic int users;
    struct access access;
    struct needles needles;
    /* The values of its secrets, and then those of former ones, which are masked too. */
    struct text_list values;
    struct arena arena;
    char sandbox[64];
};

/* earlier may be NULL. A policy that does not load gives a closed view. */
struct view *view_new(const struct sandbox_policy *policy, const struct view *earlier);
struct view *view_hold(struct view *view);
void view_release(struct view **view);

#define auto_view __attribute__((cleanup(view_release)))

/* Where the guest meant to connect. */
struct destination {
    char host[NAME_SIZE]; /* a name, or a literal address */
    bool is_name;
    struct address address; /* of a literal */
    int port;
};

static inline struct target target_of(const struct destination *to)
{
    return (struct target){to->is_name ? to->host : NULL, to->is_name ? NULL : &to->address,
                           to->port};
}

/* Judges a host that the guest names, by SNI or Host, on a connection that is passed through. */
int view_check_claim(const struct view *view, const struct destination *to, struct bytes host,
                     struct error *err);
/* On a connection that is read, only the host that was dialled will do. */
bool destination_is(const struct destination *to, struct bytes host);

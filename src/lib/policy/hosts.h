/* Host names, and the sets of hosts that a rule can name. */
#pragma once

#include "lib/base/bytes.h"
#include "lib/policy/address.h"

#define NAME_SIZE 254
#define HOSTS_TEXT_SIZE (NAME_SIZE + 2)

/* Gives a name in lower case, without a trailing dot. Its last label must not be a number, so that
 * no resolver can take it for an address. */
must_check bool name_parse(struct bytes text, char ret[NAME_SIZE]);

enum hosts_kind {
    HOSTS_ANY,
    HOSTS_BENEATH, /* names at any depth under name, but not name itself */
    HOSTS_NAME,
    HOSTS_RANGE,
};

struct hosts {
    enum hosts_kind kind;
    char name[NAME_SIZE];
    struct range range;
};

/* "*", "*.NAME", NAME, an address or a CIDR range. */
must_check bool hosts_parse(const char *text, struct hosts *ret);
void hosts_format(const struct hosts *hosts, char ret[HOSTS_TEXT_SIZE]);
bool hosts_have_name(const struct hosts *hosts, const char *name);
bool hosts_include(const struct hosts *outer, const struct hosts *inner);

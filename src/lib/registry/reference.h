/* The name of an image, as Docker reads it: [HOST/]REPOSITORY[:TAG][@sha256:HEX]. */
#pragma once

#include "lib/base/digest.h"
#include "lib/base/error.h"
#include "protocol/images/names.h"

#define DOCKER_HUB "docker.io"

struct reference {
    char host[262];
    char repository[256];
    char tag[129];
    char digest[DIGEST_SIZE]; /* or empty */
};

int reference_parse(const char *text, struct reference *ret, struct error *err);
/* The reference in full. The caller frees the result of this and of the next. */
char *reference_format(const struct reference *reference);
/* NAME:TAG of the template that holds the image unless it is given a name. */
char *reference_template(const struct reference *reference);

/* The parts that the CLI reads of Docker's own files. A member of an unexpected type counts as
 * missing, since the files belong to another program. */
#pragma once

#include "protocol/codec/codec.h"

struct docker_login {
    const char *auth;                /* "USER:PASSWORD" in base64, or "" */
    const char *identity_token;      /* or "" */
    const char *username, *password; /* or NULL */
};

/* registry is a host, or a URL. */
struct docker_auth {
    const char *registry;
    struct docker_login login;
};

struct docker_helper {
    const char *registry;
    const char *name; /* of docker-credential-NAME, or NULL */
};

/* ~/.docker/config.json */
struct docker_config {
    struct {
        LIST_MEMBERS(struct docker_auth);
    } auths;
    struct {
        LIST_MEMBERS(struct docker_helper);
    } helpers;
    const char *default_helper; /* or "" */
};

/* What `docker-credential-NAME get` prints. */
struct docker_helper_answer {
    const char *username; /* "<token>" if the secret is an identity token */
    const char *secret;
};

/* config and layers are names of files in the archive. */
struct docker_saved_image {
    const char *config;
    struct text_list tags, layers;
};

/* The manifest.json that `docker save` writes. */
struct docker_saved_images {
    struct {
        LIST_MEMBERS(struct docker_saved_image);
    } images;
};

MESSAGE(docker_login);
MESSAGE(docker_auth);
MESSAGE(docker_helper);
MESSAGE(docker_config);
MESSAGE(docker_helper_answer);
MESSAGE(docker_saved_image);
MESSAGE(docker_saved_images);

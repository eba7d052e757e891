/* The API process: the HTTP dialects, on top of control. It needs no privilege. */
#pragma once

#include "lib/config/config.h"
#include "lib/http/tls.h"

/* All of it is borrowed until api_run returns. */
struct api_options {
    int listener;        /* a listening TCP socket */
    int control_dir;     /* holds the database */
    int node_socket_dir; /* holds node.sock */
    const char *token;   /* the operator's */
    const struct config *config;
    SSL_CTX *tls;                          /* or NULL */
    const char *upstream_ca;               /* PEM, or empty */
    struct node_connector *node_connector; /* in a cluster; api_run takes it over */
};

/* Opens control and serves. Returns 0 after POST /v1/server:shutdown has been answered. */
int api_run(const struct api_options *options, struct error *err);

/* How the server reaches registries: by the operator's settings for outbound traffic. */
#pragma once

#include <curl/curl.h>

#include "protocol/codec/json.h"

struct registry_route {
    const json_t *resolve;     /* {NAME: ADDRESS} */
    const json_t *open_ranges; /* [CIDR] */
    const json_t *proxy;       /* or NULL */
    const char *authorities;   /* more to trust, as PEM */
    /* Keep to what a sandbox could be allowed: a reference may name any host, as may a redirect. */
    bool is_guarded;
};

/* Returns a list that must outlive the transfer, for curl_slist_free_all. */
struct curl_slist *route_apply(const struct registry_route *route, CURL *curl);

/* A CURLOPT_SSL_CTX_FUNCTION that adds the certificates in the text pem to the host's roots. */
CURLcode route_trust_more(CURL *curl, void *context, void *pem);

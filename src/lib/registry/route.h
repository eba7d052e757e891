/* How the server reaches registries: by the operator's settings for outbound traffic. */
#pragma once

#include <curl/curl.h>

#include "protocol/policy/sandbox_policy.h"

struct registry_route {
    struct text_map resolve;            /* from a name to the address that it is pinned to */
    struct text_list open_ranges;       /* CIDR ranges that count as public */
    const struct upstream_proxy *proxy; /* or NULL */
    const char *authorities;            /* more certificates to trust, as PEM */
    /* Connect only where a sandbox could be allowed to. An image's reference may name any host, and
     * so may a redirect. */
    bool is_guarded;
};

/* Returns a list that must outlive the transfer, for curl_slist_free_all. */
struct curl_slist *route_apply(const struct registry_route *route, CURL *curl);

/* A CURLOPT_SSL_CTX_FUNCTION that adds the certificates in the text pem to the host's roots. */
CURLcode route_trust_more(CURL *curl, void *context, void *pem);

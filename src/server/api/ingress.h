/* Passes HTTP from clients to servers in a sandbox, and removes berth's own tokens on the way. */
#pragma once

#include "protocol/api/ids.h"
#include "server/api/router.h"

#define PORT_TOKEN_PARAMETER "berth_token"

/* E2B's ports, its two tokens for a sandbox, and the purposes from which those are derived. */
#define ENVD_PORT 49983
#define INTERPRETER_PORT 49999
#define ENVD_TOKEN_FIELD "X-Access-Token"
#define TRAFFIC_TOKEN_FIELD "E2B-Traffic-Access-Token"
#define ENVD_PURPOSE "envd"
#define TRAFFIC_PURPOSE "traffic"

/* Whether the request is for a port's host name, PORT-ID.DOMAIN, where no route of the API exists.
 * E2B's headers name a port too. If the name is sound, it sets the request's sandbox and port. */
bool ingress_claims(struct api_request *request);
/* Authorises and serves such a request. The dialect words its errors. */
void ingress_serve(struct api_request *request, const struct dialect *dialect);

/* Sends the reply that E2B's SDKs take to mean that the sandbox is gone or paused. */
void ingress_report_gone(struct api_request *request, const struct error *failure);

/* The domain, with the port by which this client came. The caller frees it. */
char *ingress_domain(const struct api_request *request);
/* The URL of a port's host name, as this client would reach it. The caller frees it. */
char *ingress_url(const struct api_request *request, const char *sandbox, int port);

enum ingress_origin {
    ORIGIN_OF_PORT,
    ORIGIN_OF_API, /* so the guest's reply must not act on the API's origin */
};

/* Passes an authorised request on to its sandbox and port. mask is a port's setting "host", or
 * NULL. */
int ingress_forward(struct api_request *request, const char *target, enum ingress_origin origin,
                    const char *mask, struct error *err);

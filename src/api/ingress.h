/* HTTP from clients to servers in a sandbox. No token of berth's goes with it. */
#pragma once

#include "api/router.h"

#define PORT_TOKEN_PREFIX "dpt_"
#define PORT_TOKEN_PARAMETER "berth_token"

/* Whether the request is for a port's host name, PORT-ID.DOMAIN, where no route of the API exists.
 * If that name is sound, it sets the request's sandbox and port. */
bool ingress_claims(struct api_request *request);
/* Authorises and serves such a request. The dialect words its errors. */
void ingress_serve(struct api_request *request, const struct dialect *dialect);

/* The URL of a port's host name, as this client would reach it. The caller frees it. */
char *ingress_url(const struct api_request *request, const char *sandbox, int port);

enum ingress_origin {
    ORIGIN_OF_PORT,
    ORIGIN_OF_API, /* so the reply must get no power over its origin */
};

/* Passes an authorised request on to its sandbox and port. */
int ingress_forward(struct api_request *request, const char *target, enum ingress_origin origin,
                    struct error *err);

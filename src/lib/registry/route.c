#include "lib/registry/route.h"

#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "lib/base/base64.h"
#include "lib/policy/guard.h"
#include "lib/upstream/upstream.h"

static bool is_pinned(struct text_map resolve, const struct address *address)
{
    struct address pinned;

    FOR_EACH (pin, resolve) {
        if (address_parse(pin->value, &pinned) && !memcmp(&pinned, address, sizeof(pinned)))
            return true;
    }
    return false;
}

static bool is_permitted(const struct registry_route *route, const struct sockaddr *peer)
{
    struct address address;

    if (peer->sa_family == AF_INET)
        address = address_of_ipv4(&((const struct sockaddr_in *)peer)->sin_addr);
    else
        memcpy(&address, &((const struct sockaddr_in6 *)peer)->sin6_addr, sizeof(address));

    bool is_own = upstream_is_own(&address);
    return (!is_own && address_is_public(&address)) || is_pinned(route->resolve, &address) ||
           guard_is_opened(route->open_ranges, &address, is_own);
}

static curl_socket_t open_guarded(void *route, curlsocktype purpose, struct curl_sockaddr *peer)
{
    return is_permitted(route, &peer->addr)
               ? socket(peer->family, peer->socktype | SOCK_CLOEXEC, peer->protocol)
               : CURL_SOCKET_BAD;
}

CURLcode route_trust_more(CURL *curl, void *context, void *pem)
{
    BIO *input = BIO_new_mem_buf(pem, -1);

    for (X509 *certificate; (certificate = PEM_read_bio_X509(input, NULL, NULL, (void *)""));
         X509_free(certificate))
        (void)X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate);
    BIO_free(input);
    ERR_clear_error();
    return CURLE_OK;
}

static void use_proxy(const struct upstream_proxy *proxy, const char *exempt, CURL *curl)
{
    const char *basic = proxy->authorization;
    auto_free char *url = text_format(strchr(proxy->host, ':') ? "http://[%s]:%d" : "http://%s:%d",
                                      proxy->host, proxy->port);
    auto_buffer struct buffer pair = {0};

    curl_easy_setopt(curl, CURLOPT_PROXY, url);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, exempt);
    if (basic && base64_decode(bytes_of_text(basic + strlen("Basic ")), &pair)) {
        char *password = (char *)pair.ptr;

        curl_easy_setopt(curl, CURLOPT_PROXYUSERNAME, strsep(&password, ":"));
        curl_easy_setopt(curl, CURLOPT_PROXYPASSWORD, password);
    }
}

struct curl_slist *route_apply(const struct registry_route *route, CURL *curl)
{
    auto_buffer struct buffer exempt = {0};
    struct curl_slist *pins = NULL;

    /* With a proxy, open_guarded sees no address. So a guarded route bypasses the proxy only for
     * the names that the operator has pinned. */
    buffer_printf(&exempt, "%s", route->is_guarded ? "" : "localhost,127.0.0.1,::1");
    FOR_EACH (pair, route->resolve) {
        const char *name = pair->key, *address = pair->value;
        auto_free char *pin =
            text_format(strchr(address, ':') ? "%s::[%s]:" : "%s::%s:", name, address);

        pins = curl_slist_append(pins, pin);
        buffer_printf(&exempt, ",%s", name);
    }
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, pins);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (route->proxy) {
        use_proxy(route->proxy, buffer_text(&exempt), curl);
    } else if (route->is_guarded) {
        curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_guarded);
        curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, route);
    }
    curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, route_trust_more);
    curl_easy_setopt(curl, CURLOPT_SSL_CTX_DATA, route->authorities);
    return pins;
}

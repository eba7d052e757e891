#include "guest/trust.h"

#include <stdio.h>

#include "guest/paths.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "protocol/link/fields.h"
#include "protocol/link/system_ops.h"

#define BUNDLE_LIMIT (16 * MIB)
#define CERTIFICATES "/etc/ssl/certs"
#define DEBIAN_FOLDER "/usr/local/share/ca-certificates"
#define DEBIAN_COPY DEBIAN_FOLDER "/berth.crt"

static const char *const bundles[] = {CERTIFICATES "/ca-certificates.crt",
                                      "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
                                      "/etc/ssl/cert.pem"};

/* Where the tools that rebuild a bundle look. */
static const char *const copies[] = {DEBIAN_COPY, "/etc/pki/ca-trust/source/anchors/berth.crt"};

/* These are set once, before any other request. Debian's Java trusts only the certificates that one
 * of these links names. */
static char hashed_link[64];
static const char *const links[] = {CERTIFICATES "/berth.pem", hashed_link};
static char *certificate;
static const char *first_bundle;

static void write_file(const char *path, int flags, const char *text)
{
    auto_fd int fd = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK | flags, 0644);

    if (fd < 0 ? errno != ENOENT : write(fd, text, strlen(text)) != (ssize_t)strlen(text))
        log_warning("add berth's certificate to %s: %s", path, strerror(errno));
}

/* Empty for anything but a file that can be read. */
static char *content_of(const char *path)
{
    auto_buffer struct buffer content = {0};
    struct error ignored;
    struct stat status;

    if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode))
        (void)file_read(AT_FDCWD, path, BUNDLE_LIMIT, &content, &ignored);
    return text_copy(buffer_text(&content));
}

void trust_install(struct bytes request)
{
    auto_free char *hash = fields_text(request, TRUST_HASH);

    if (certificate || !hash || !(certificate = fields_text(request, TRUST_CERTIFICATE)))
        return;
    (void)snprintf(hashed_link, sizeof(hashed_link), CERTIFICATES "/%s.0", hash);
    if (fields_integer(request, TRUST_FOR_BUILD, false) && file_exists(AT_FDCWD, "/usr/bin"))
        (void)file_make_folder(DEBIAN_FOLDER, true);

    auto_free char *addition = text_format("\n%s", certificate);
    for (size_t i = 0; i < COUNT_OF(bundles); i++) {
        auto_free char *content = content_of(bundles[i]);
        if (*content && !strstr(content, certificate))
            write_file(bundles[i], O_APPEND, addition);
        if (*content && !first_bundle)
            first_bundle = bundles[i];
    }
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        auto_free char *content = content_of(copies[i]);
        if (!text_equal(content, certificate))
            write_file(copies[i], O_CREAT | O_TRUNC, certificate);
    }
    for (size_t i = 0; i < COUNT_OF(links) && file_exists(AT_FDCWD, DEBIAN_COPY); i++) {
        if (symlink(DEBIAN_COPY, links[i]) < 0 && errno != EEXIST)
            log_warning("link %s: %s", links[i], strerror(errno));
    }
}

void trust_add_environment(struct buffer *fields)
{
    static const char *const names[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE",
                                        "NODE_EXTRA_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"};

    for (size_t i = 0; first_bundle && i < COUNT_OF(names); i++) {
        auto_free char *entry = text_format("%s=%s", names[i], first_bundle);
        fields_add_text(fields, PREPARE_ENV, entry);
    }
}

static bool is_among(const char *path, const char *const *paths, size_t count)
{
    while (count && !text_equal(paths[count - 1], path))
        count--;
    return count > 0;
}

bool trust_explains(const char *path, const char *before, const char *after)
{
    bool is_bundle = is_among(path, bundles, COUNT_OF(bundles));

    if (is_among(path, links, COUNT_OF(links))) {
        auto_free char *target = file_link_target(AT_FDCWD, after);
        return text_equal(target, DEBIAN_COPY);
    }
    if (!certificate || !(is_bundle || is_among(path, copies, COUNT_OF(copies))))
        return false;

    auto_free char *old = content_of(before);
    auto_free char *new = content_of(after);
    auto_free char *expected =
        is_bundle ? text_format("%s\n%s", old, certificate) : text_copy(certificate);
    struct stat status;
    return text_equal(new, expected) && lstat(after, &status) == 0 &&
           status.st_mode == (S_IFREG | 0644) && (size_t)status.st_size == strlen(expected);
}

#include "cli/setup/firecracker.h"

#include <archive.h>
#include <archive_entry.h>
#include <curl/curl.h>
#include <fnmatch.h>
#include <stdio.h>

#include "cli/setup/firecracker_release.h"
#include "lib/image/catalog.h"
#include "lib/vmm/accel.h"
#include "lib/vmm/firecracker_build.h"

#define BINARY_IN_RELEASE "release-v*-x86_64/firecracker-v*-x86_64"
#define DOWNLOAD_LIMIT (256 * MIB)
#define STALL_SECONDS 30L
#define DRAFT "firecracker.draft"

static size_t collect(char *data, size_t size, size_t count, void *argument)
{
    struct buffer *into = argument;

    buffer_append(into, bytes_of(data, size * count));
    return into->len > DOWNLOAD_LIMIT ? 0 : size * count;
}

/* The URL is never quoted, since it may hold a password. */
static int download(const char *url, struct buffer *into, struct error *err)
{
    char detail[CURL_ERROR_SIZE] = "";
    CURL *curl = curl_easy_init();

    if (!curl)
        return error_say(err, EIO, "libcurl did not start");
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, into);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_cleanup(curl);

    if (into->len > DOWNLOAD_LIMIT)
        return error_say(err, EFBIG, "it is larger than 256 MiB");
    return code == CURLE_OK
               ? 0
               : error_say(err, EIO, "%s", *detail ? detail : curl_easy_strerror(code));
}

/* If no digest is given, it comes from the checksum file that each release has beside its archive.
 */
static int verify(const char *url, struct bytes content, const char *expected, struct error *err)
{
    auto_free char *checksum_url = text_format("%s.sha256.txt", url);
    auto_buffer struct buffer checksum = {0};
    char found[DIGEST_SIZE];

    if (!expected && download(checksum_url, &checksum, err) < 0)
        return error_wrap(err,
                          "without --firecracker-sha256 the release's checksum file is needed");
    if (!expected) {
        expected = buffer_text(&checksum);
        expected += strcspn(expected, "0123456789abcdefABCDEF");
    }
    digest_of(content, found);
    if (strspn(expected, "0123456789abcdefABCDEF") != DIGEST_SIZE - 1)
        return error_say(err, EINVAL, "the expected SHA-256 is not 64 hexadecimal digits");
    if (strncasecmp(found, expected, DIGEST_SIZE - 1) != 0)
        return error_say(err, EBADMSG, "its SHA-256 is %s, not %.64s; nothing was installed", found,
                         expected);
    return 0;
}

static int extract_binary(struct bytes release, struct buffer *into, struct error *err)
{
    struct archive *archive = archive_read_new();
    struct archive_entry *entry;
    bool found = false;

    archive_read_support_filter_gzip(archive);
    archive_read_support_format_tar(archive);
    int status = archive_read_open_memory(archive, release.ptr, release.len);
    while (!found && status == ARCHIVE_OK &&
           (status = archive_read_next_header(archive, &entry)) == ARCHIVE_OK) {
        const char *path = archive_entry_pathname(entry);
        la_int64_t size = archive_entry_size(entry);
        if (!path || fnmatch(BINARY_IN_RELEASE, path, FNM_PATHNAME) != 0 || size <= 0 ||
            size > DOWNLOAD_LIMIT)
            continue;
        found = archive_read_data(archive, buffer_reserve(into, size), size) == size;
        buffer_commit(into, found ? size : 0);
    }
    archive_read_free(archive);
    return found ? 0 : error_say(err, EBADMSG, "it is no release archive with " BINARY_IN_RELEASE);
}

static int examine(int node_dir, struct bytes content, const struct config *config,
                   struct firecracker_binary *ret, struct error *err)
{
    auto_free char *draft = text_format("/proc/%d/fd/%d/" DRAFT, getpid(), node_dir);
    auto_buffer struct buffer binary = {0};
    bool is_binary = content.len > 4 && memcmp(content.ptr, "\177ELF", 4) == 0;

    if ((!is_binary && extract_binary(content, &binary, err) < 0) ||
        file_replace(node_dir, DRAFT, is_binary ? content : buffer_bytes(&binary), 0700,
                     SURVIVES_CRASH, err) < 0)
        return error_pass(err);
    int result = firecracker_examine(node_dir, draft,
                                     config_vmm_preference(config).allow_unfiltered, ret, err);
    (void)unlinkat(node_dir, DRAFT, 0);
    return result;
}

static int obtain(int node_dir, const char *source, const char *sha256, const struct config *config,
                  struct firecracker_binary *ret, struct error *err)
{
    auto_buffer struct buffer content = {0};
    bool is_url = strstr(source, "://");

    if ((is_url ? download(source, &content, err)
                : file_read(AT_FDCWD, source, DOWNLOAD_LIMIT, &content, err)) < 0 ||
        ((is_url || sha256) && verify(source, buffer_bytes(&content), sha256, err) < 0) ||
        examine(node_dir, buffer_bytes(&content), config, ret, err) < 0)
        return error_wrap(err, "install Firecracker");
    return 0;
}

/* A binary that came from PATH is replaced by the one that is there now. */
static int renew(int node_dir, bool allow_unfiltered, struct firecracker_binary *ret,
                 struct error *err)
{
    struct firecracker_binary known = {0};

    if (firecracker_find(node_dir, allow_unfiltered, &known, err) < 0)
        return error_pass(err);
    if (known.on_path) {
        if (firecracker_find_on_path(node_dir, allow_unfiltered, ret, err) == 0)
            return 0;
        if (err->code != ENOPKG)
            fprintf(stderr, "%s\nThe earlier Firecracker stays in use\n", err->text);
    }
    *ret = known;
    return 0;
}

int setup_firecracker(int node_dir, const struct config *config,
                      const struct setup_options *options, struct firecracker_binary *ret,
                      struct error *err)
{
    struct vmm_build build = {0};
    bool allow_unfiltered = config_vmm_preference(config).allow_unfiltered;
    bool ruled_out = text_equal(config->vmm, "qemu") || text_equal(config->accel, "tcg");

    if (options->firecracker_sha256 && !options->firecracker)
        return error_say(err, EINVAL, "--firecracker-sha256 goes with --firecracker");
    if (options->firecracker && ruled_out)
        return error_say(err, EINVAL, "--firecracker does not go with vmm = qemu or accel = tcg");
    if (ruled_out)
        return 0;
    if (accel_choose("kvm", err) < 0)
        return options->firecracker ? error_wrap(err, "Firecracker needs KVM") : 0;
    if (options->firecracker)
        return obtain(node_dir, options->firecracker, options->firecracker_sha256, config, ret,
                      err);
    if (!options->rebuild && firecracker_choose_build(node_dir, allow_unfiltered, &build, err) >= 0)
        return renew(node_dir, allow_unfiltered, ret, err);

    fputs("Downloading " FIRECRACKER_URL "\n", stderr);
    if (obtain(node_dir, FIRECRACKER_URL, FIRECRACKER_SHA256, config, ret, err) >= 0)
        return 0;

    /* Without the download, a binary that failed an earlier trial is tried again. */
    struct error ignored;
    if (firecracker_find(node_dir, allow_unfiltered, ret, &ignored) < 0 &&
        text_equal(config->vmm, "firecracker"))
        return error_pass(err);
    fprintf(stderr,
            "Could not %s\nGoing on without the download; `berth setup --firecracker FILE` takes a "
            "file\n",
            err->text);
    return 0;
}

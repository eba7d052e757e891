#include "cli/template/local_image.h"

#include <archive.h>
#include <archive_entry.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "cli/template/jobs.h"
#include "lib/dockerfile/ignore.h"
#include "lib/registry/manifest.h"

#define READ_SIZE (256 * KIB)
#define LINK_FOLLOW_LIMIT 4

/* One file of the image: in a folder, or where the archive stands. */
struct member {
    int fd;
    struct archive *archive;
};

#define auto_member __attribute__((cleanup(member_close)))

static void member_close(struct member *member)
{
    close_fd(&member->fd);
    (void)archive_read_free(take_pointer(member->archive));
}

static int archive_fault(struct archive *archive, struct error *err)
{
    const char *cause = archive_error_string(archive);

    return error_say(err, EINVAL, "the archive is damaged or cut short: %s",
                     cause ? cause : "it ends early");
}

static bool open_archive(const char *path, struct member *member)
{
    member->archive = archive_read_new();
    (void)archive_read_support_filter_gzip(member->archive);
    (void)archive_read_support_filter_zstd(member->archive);
    (void)archive_read_support_filter_xz(member->archive);
    (void)archive_read_support_format_tar(member->archive);
    return archive_read_open_filename(member->archive, path, READ_SIZE) == ARCHIVE_OK;
}

/* The next entry's simplified name, or NULL. */
static char *next_name(struct member *member, struct archive_entry **ret)
{
    int result = archive_read_next_header(member->archive, ret);
    const char *name =
        result == ARCHIVE_OK || result == ARCHIVE_WARN ? archive_entry_pathname(*ret) : NULL;

    return name ? path_simplified(name) : NULL;
}

/* `docker save` writes a link for a layer that an image has twice. */
static int seek_member(const char *path, const char *name, int links_left, struct member *member,
                       struct error *err)
{
    auto_free char *wanted = path_simplified(name);
    struct archive_entry *entry;

    for (bool is_open = open_archive(path, member); is_open;) {
        auto_free char *found = next_name(member, &entry);

        if (!found)
            break;
        if (!text_equal(found, wanted))
            continue;
        if (!archive_entry_symlink(entry) || !links_left)
            return 0;

        auto_free char *target = text_format("%s/../%s", wanted, archive_entry_symlink(entry));
        member_close(member);
        return seek_member(path, target, links_left - 1, member, err);
    }
    return archive_errno(member->archive) ? archive_fault(member->archive, err)
                                          : error_say(err, ENOENT, "%s has no %.200s", path, name);
}

static int member_open(const char *path, const char *name, struct member *member, struct error *err)
{
    auto_fd int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct open_how how = {O_RDONLY | O_NONBLOCK | O_CLOEXEC, .resolve = RESOLVE_BENEATH};

    if (folder < 0)
        return seek_member(path, name, LINK_FOLLOW_LIMIT, member, err);
    member->fd = (int)syscall(SYS_openat2, folder, name, &how, sizeof(how));
    return member->fd < 0 ? error_set(err, errno, "open %.200s in %s", name, path) : 0;
}

static ssize_t member_read(void *context, void *into, size_t size, struct error *err)
{
    struct member *member = context;

    if (!member->archive)
        return read_descriptor(&member->fd, into, size, err);

    ssize_t count = archive_read_data(member->archive, into, size);
    return count < 0 ? archive_fault(member->archive, err) : count;
}

static int read_whole(const char *path, const char *name, struct buffer *into, struct error *err)
{
    auto_member struct member member = {-1};
    ssize_t count = member_open(path, name, &member, err);

    while (count >= 0 && into->len <= DOCUMENT_LIMIT &&
           (count = member_read(&member, buffer_reserve(into, READ_SIZE), READ_SIZE, err)) > 0)
        buffer_commit(into, count);
    return count < 0 ? (int)count
           : count   ? error_say(err, EFBIG, "%.200s is too large for a document", name)
                     : 0;
}

static int read_document(const char *path, const char *name, json_t **ret, struct error *err)
{
    auto_buffer struct buffer text = {0};
    auto_free char *digits = bytes_to_text(bytes_of(basename(name), strcspn(basename(name), ".")));

    if (read_whole(path, name, &text, err) < 0)
        return error_pass(err);
    return document_parse(buffer_bytes(&text), digest_is_valid(digits) ? digits : "", ret, err);
}

static int read_blob(void *path, const char *digest, bool is_manifest, struct buffer *into,
                     struct error *err)
{
    auto_free char *name = text_format("blobs/sha256/%s", digest);

    return read_whole(path, name, into, err);
}

/* An archive is a root's as soon as it has a name that no saved image has. */
static bool is_saved_image(const char *path)
{
    auto_member struct member member = {-1};
    struct archive_entry *entry;

    for (bool is_open = open_archive(path, &member); is_open;) {
        auto_free char *name = next_name(&member, &entry);

        if (name && (text_equal(name, "oci-layout") || text_equal(name, "manifest.json") ||
                     text_starts_with(name, "blobs/sha256") ||
                     strspn(name, "0123456789abcdef") == DIGEST_SIZE - 1))
            return true;
        is_open = name && (!*name || text_equal(name, "blobs") || text_equal(name, "index.json") ||
                           text_equal(name, "repositories"));
    }
    return false;
}

/* The names that an entry of index.json or manifest.json goes by, each with a space before it. */
static void append_names(const json_t *image, struct buffer *names)
{
    const json_t *notes = json_object_get(image, "annotations"),
                 *tags = json_object_get(image, "RepoTags");
    const char *noted[] = {json_get_text(notes, "org.opencontainers.image.ref.name", NULL),
                           json_get_text(notes, "io.containerd.image.name", NULL)};

    for (size_t i = 0; i < COUNT_OF(noted) + json_array_size(tags); i++) {
        const char *name = i < COUNT_OF(noted)
                               ? noted[i]
                               : json_string_value(json_array_get(tags, i - COUNT_OF(noted)));
        if (name)
            buffer_printf(names, " %.200s ", name);
    }
}

/* Leaves in the array only the image that is meant. */
static int choose_image(json_t *images, const char *choice, struct error *err)
{
    auto_free char *wanted = text_format(" %s ", choice ? choice : "");
    auto_buffer struct buffer all = {0};
    size_t named = 0;

    for (size_t i = json_array_size(images); i--;) {
        auto_buffer struct buffer names = {0};

        append_names(json_array_get(images, i), &names);
        named += !strstr(buffer_text(&all), buffer_text(&names));
        buffer_append(&all, buffer_bytes(&names));
        if (choice && !strstr(buffer_text(&names), wanted))
            json_array_remove(images, i);
    }
    if (!json_array_size(images) || (!choice && named > 1))
        return error_say(err, EINVAL, "write PATH:NAME, with one of the names of its images:%.500s",
                         buffer_text(&all));
    return 0;
}

/* Gives {config, layers: [{file, digest?}]}. */
static int describe_layout(const char *path, json_t *index, const char *choice, json_t **ret,
                           struct error *err)
{
    json_t *layer;
    size_t i;

    if (choose_image(json_object_get(index, "manifests"), choice, err) < 0 ||
        manifest_resolve(index, read_blob, (void *)path, ret, err) < 0)
        return error_pass(err);
    json_array_foreach (json_object_get(*ret, "layers"), i, layer)
        json_object_set_new(layer, "file",
                            json_sprintf("blobs/sha256/%s", json_get_text(layer, "digest", "")));
    return 0;
}

static int describe_saved(const char *path, const char *choice, json_t **ret, struct error *err)
{
    auto_json json_t *images = NULL;
    auto_json json_t *config = NULL;
    auto_json json_t *layers = json_array();
    json_t *file;
    size_t i;

    if (read_document(path, "manifest.json", &images, err) < 0)
        return err->code == ENOENT
                   ? error_say(
                         err, ENOENT,
                         "%s has neither index.json nor manifest.json; give a root as a tarball",
                         path)
                   : error_pass(err);
    if (choose_image(images, choice, err) < 0 ||
        read_document(path, json_get_text(json_array_get(images, 0), "Config", ""), &config, err) <
            0)
        return error_pass(err);
    json_array_foreach (json_object_get(json_array_get(images, 0), "Layers"), i, file)
        json_array_append_new(layers, json_pack("{sO}", "file", file));
    if (config_match_layers(config, layers, err) < 0)
        return error_pass(err);
    *ret = json_pack("{sO sO}", "config", config, "layers", layers);
    return 0;
}

static int upload(struct client *client, struct member *member, const char *digest, json_t *digests,
                  struct error *err)
{
    auto_free char *path =
        text_format("/v1/layers%s%s", digest ? "?digest=sha256:" : "", digest ? digest : "");
    auto_json json_t *stored = NULL;

    if (client_call(client,
                    &(struct request){"POST", path, .single_try = true, .read_body = member_read,
                                      .context = member},
                    &stored, err) < 0)
        return error_pass(err);
    return json_array_append_new(digests, json_string(json_get_text(stored, "digest", "")));
}

static int send_layer(struct client *client, const char *path, const json_t *layers, size_t index,
                      json_t *digests, struct error *err)
{
    const json_t *layer = json_array_get(layers, index);
    const char *digest = json_get_text(layer, "digest", NULL);
    /* Docker saves its layers uncompressed. */
    const char *likely = digest ? digest : json_get_text(layer, "diff_id", "");
    auto_member struct member member = {-1};
    auto_json json_t *answer = NULL;

    if (client_get(client, &answer, err, "/v1/layers/%s", likely) < 0)
        return error_pass(err);

    bool is_there = json_get_flag(answer, "found", false);
    fprintf(stderr, "Layer %zu of %zu: %s\n", index + 1, json_array_size(layers),
            is_there ? "here already" : "sending");
    if (is_there)
        return json_array_append_new(digests, json_sprintf("sha256:%s", likely));
    if (member_open(path, json_get_text(layer, "file", ""), &member, err) < 0)
        return error_pass(err);
    return upload(client, &member, digest, digests, err);
}

int local_image_send(struct client *client, const char *path, const char *choice, json_t *options,
                     struct error *err)
{
    auto_member struct member whole = {text_equal(path, "-") ? dup(STDIN_FILENO)
                                                             : open(path, O_RDONLY | O_CLOEXEC)};
    auto_json json_t *index = NULL;
    auto_json json_t *image = NULL;
    json_t *digests = json_array();
    struct stat status;

    json_object_set_new(options, "layers", digests);
    if (whole.fd < 0 || fstat(whole.fd, &status) < 0)
        return error_set(err, errno, "open %s", path);
    if (!S_ISDIR(status.st_mode) &&
        (text_equal(path, "-") || !S_ISREG(status.st_mode) || !is_saved_image(path)))
        return client_get(client, NULL, err, "/v1/server") < 0
                   ? error_pass(err)
                   : upload(client, &whole, NULL, digests, err);

    int found = read_document(path, "index.json", &index, err);
    if ((found < 0 && found != -ENOENT) ||
        (index ? describe_layout(path, index, choice, &image, err)
               : describe_saved(path, choice, &image, err)) < 0)
        return error_pass(err);

    const json_t *layers = json_object_get(image, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        if (send_layer(client, path, layers, i, digests, err) < 0)
            return error_pass(err);
    }
    return json_object_set(options, "config", json_object_get(image, "config"));
}

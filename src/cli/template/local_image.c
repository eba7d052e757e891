#include "cli/template/local_image.h"

#include <archive.h>
#include <archive_entry.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "cli/template/jobs.h"
#include "lib/dockerfile/ignore.h"
#include "lib/registry/manifest.h"
#include "protocol/cli/docker.h"

#define READ_SIZE (256 * KIB)
#define LINK_FOLLOW_LIMIT 4

/* One open file of the image: a descriptor in a folder, or the current entry of an archive. */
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

/* Returns the next entry's simplified name, or NULL at the end. */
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

static int read_document(const char *path, const char *name, struct arena *arena,
                         struct message ret, struct error *err)
{
    auto_buffer struct buffer text = {0};
    auto_free char *digits = bytes_to_text(bytes_of(basename(name), strcspn(basename(name), ".")));

    if (read_whole(path, name, &text, err) < 0)
        return error_pass(err);
    return image_document_decode(buffer_bytes(&text), digest_is_valid(digits) ? digits : "", arena,
                                 ret, err);
}

static int read_blob(void *path, const char *digest, bool is_manifest, struct buffer *into,
                     struct error *err)
{
    auto_free char *name = text_format("blobs/sha256/%s", digest);

    return read_whole(path, name, into, err);
}

/* Tells a saved image from a tarball of a root filesystem, by the first name that only one of them
 * would have. */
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

/* Chooses among the entries of an index.json or a manifest.json, which it is shown from the last to
 * the first. Starts as {choice}. */
struct chooser {
    const char *choice;      /* or NULL */
    struct buffer all_names; /* each between two spaces */
    size_t distinct;         /* how many entries have names that no other has */
    size_t matching;
};

static void chooser_free(struct chooser *chooser)
{
    buffer_free(&chooser->all_names);
}

/* Returns whether the entry with these names may be the one that is meant. A name may be NULL. */
static bool chooser_consider(struct chooser *chooser, struct text_list names)
{
    auto_free char *wanted = text_format(" %s ", chooser->choice ? chooser->choice : "");
    auto_buffer struct buffer own = {0};

    FOR_EACH (name, names) {
        if (*name)
            buffer_printf(&own, " %.200s ", *name);
    }
    chooser->distinct += !strstr(buffer_text(&chooser->all_names), buffer_text(&own));
    buffer_append(&chooser->all_names, buffer_bytes(&own));

    bool matches = !chooser->choice || strstr(buffer_text(&own), wanted);
    chooser->matching += matches;
    return matches;
}

static int chooser_finish(const struct chooser *chooser, struct error *err)
{
    if (!chooser->matching || (!chooser->choice && chooser->distinct > 1))
        return error_say(err, EINVAL, "write PATH:NAME, with one of the names of its images:%.500s",
                         buffer_text(&chooser->all_names));
    return 0;
}

struct local_image {
    struct oci_image image;
    struct text_list files; /* the name of each layer's file */
};

/* Several entries of an index may have the chosen name, one for each platform. */
static int read_layout(const char *path, struct oci_manifest index, const char *choice,
                       struct arena *arena, struct local_image *ret, struct error *err)
{
    __attribute__((cleanup(chooser_free))) struct chooser chooser = {choice};
    struct oci_descriptor *entries = index.manifests.items;
    size_t first_kept = index.manifests.count;

    for (size_t i = index.manifests.count; i--;) {
        if (chooser_consider(&chooser,
                             TEXT_LIST(entries[i].reference_name, entries[i].containerd_name)))
            entries[--first_kept] = entries[i];
    }
    if (chooser_finish(&chooser, err) < 0)
        return error_pass(err);
    index.manifests = (struct oci_descriptor_list){entries + first_kept, chooser.matching};
    if (manifest_resolve(&index, read_blob, (void *)path, arena, &ret->image, err) < 0)
        return error_pass(err);
    FOR_EACH (layer, ret->image.layers)
        LIST_ADD(arena, &ret->files, arena_format(arena, "blobs/sha256/%s", layer->digest.hex));
    return 0;
}

static int read_saved(const char *path, const char *choice, struct arena *arena,
                      struct local_image *ret, struct error *err)
{
    __attribute__((cleanup(chooser_free))) struct chooser chooser = {choice};
    struct docker_saved_images saved = {0};
    struct docker_saved_image chosen = {.config = ""};

    if (read_document(path, "manifest.json", arena, docker_saved_images_target(&saved), err) < 0)
        return err->code == ENOENT
                   ? error_say(
                         err, ENOENT,
                         "%s has neither index.json nor manifest.json; give a root as a tarball",
                         path)
                   : error_pass(err);
    for (size_t i = saved.images.count; i--;) {
        if (chooser_consider(&chooser, saved.images.items[i].tags))
            chosen = saved.images.items[i];
    }
    if (chooser_finish(&chooser, err) < 0 ||
        read_document(path, chosen.config, arena, oci_config_target(&ret->image.config), err) < 0)
        return error_pass(err);
    ret->files = chosen.layers;
    while (ret->image.layers.count < ret->files.count)
        LIST_ADD(arena, &ret->image.layers, {0});
    return config_match_layers(&ret->image.config, &ret->image.layers, err);
}

/* digest is what the server must find the layer to have, or "". */
static int upload(struct client *client, struct member *member, const char *digest,
                  struct arena *arena, struct text_list *digests, struct error *err)
{
    auto_free char *path = text_format("/v1/layers%s%s", *digest ? "?digest=sha256:" : "", digest);
    struct request request = {"POST", path, .single_try = true, .read_body = member_read,
                              .context = member};
    struct layer_view stored = {0};

    if (client_call(client, &request, arena, layer_view_target(&stored), err) < 0)
        return error_pass(err);
    LIST_ADD(arena, digests, stored.digest);
    return 0;
}

static int send_layer(struct client *client, const char *path, const struct local_image *local,
                      size_t index, struct arena *arena, struct text_list *digests,
                      struct error *err)
{
    const struct image_layer *layer = &local->image.layers.items[index];
    /* Docker saves its layers uncompressed, so their digest is likely to be their diff_id. */
    const char *likely = *layer->digest.hex ? layer->digest.hex : layer->diff_id.hex;
    auto_member struct member member = {-1};
    struct layer_found_view answer = {0};

    if (client_get(client, arena, layer_found_view_target(&answer), err, "/v1/layers/%s", likely) <
        0)
        return error_pass(err);
    fprintf(stderr, "Layer %zu of %zu: %s\n", index + 1, local->files.count,
            answer.found ? "here already" : "sending");
    if (answer.found) {
        LIST_ADD(arena, digests, arena_format(arena, "sha256:%s", likely));
        return 0;
    }
    if (member_open(path, local->files.items[index], &member, err) < 0)
        return error_pass(err);
    return upload(client, &member, layer->digest.hex, arena, digests, err);
}

int local_image_send(struct client *client, const char *path, const char *choice,
                     struct arena *arena, struct import_body *body, struct error *err)
{
    auto_member struct member whole = {text_equal(path, "-") ? dup(STDIN_FILENO)
                                                             : open(path, O_RDONLY | O_CLOEXEC)};
    struct local_image *local = ARENA_NEW(arena, struct local_image);
    struct oci_manifest index = {0};
    struct stat status;

    /* An image may have no layer, and the server must still get the list. */
    body->layers = (struct text_list){arena_alloc(arena, 0)};
    if (whole.fd < 0 || fstat(whole.fd, &status) < 0)
        return error_set(err, errno, "open %s", path);
    if (!S_ISDIR(status.st_mode) &&
        (text_equal(path, "-") || !S_ISREG(status.st_mode) || !is_saved_image(path)))
        return client_await_server(client, err) < 0
                   ? error_pass(err)
                   : upload(client, &whole, "", arena, &body->layers, err);

    int found = read_document(path, "index.json", arena, oci_manifest_target(&index), err);
    if ((found < 0 && found != -ENOENT) ||
        (found == 0 ? read_layout(path, index, choice, arena, local, err)
                    : read_saved(path, choice, arena, local, err)) < 0)
        return error_pass(err);
    for (size_t i = 0; i < local->files.count; i++) {
        if (send_layer(client, path, local, i, arena, &body->layers, err) < 0)
            return error_pass(err);
    }
    body->config = &local->image.config;
    return 0;
}

#include "node/build/packing.h"

#include <spawn.h>
#include <sys/wait.h>

#include "lib/base/program.h"
#include "node/pool/pins.h"
#include "node/pool/spare_vm.h"
#include "protocol/packer.h"
#include "protocol/reasons.h"

/* Less than this is not worth an image of its own. */
#define SHARING_THRESHOLD (4 * MIB)
/* Above every number that the packer's descriptors get. */
#define PARKING_FD (PACKER_FIRST_LAYER_FD + LAYER_LIMIT)

struct launch {
    posix_spawn_file_actions_t actions;
    int parked[LAYER_LIMIT + 2];
    size_t count;
};

static void launch_free(struct launch *launch)
{
    posix_spawn_file_actions_destroy(&launch->actions);
    while (launch->count)
        close_fd(&launch->parked[--launch->count]);
}

static int pass_fd(struct launch *launch, int fd, int number)
{
    int parked = launch->parked[launch->count++] = fcntl(fd, F_DUPFD_CLOEXEC, PARKING_FD);

    return parked < 0 ? -1 : posix_spawn_file_actions_adddup2(&launch->actions, parked, number);
}

static int spawn_packer(const struct node *node, const json_t *layers, int under_count, int image,
                        int report, struct error *err)
{
    __attribute__((cleanup(launch_free))) struct launch launch = {0};
    auto_free char *limit = text_format("%lld", (long long)(node->config->max_image_mib * MIB));
    auto_free char *under = text_format("%d", under_count);
    const char *argv[LAYER_LIMIT + 4] = {"berth-packer", limit, under};
    auto_free char *program = NULL;
    pid_t child;

    posix_spawn_file_actions_init(&launch.actions);
    if (json_array_size(layers) > LAYER_LIMIT)
        return error_refuse(err, E2BIG, REASON_BAD_IMAGE, "an image has at most %d layers",
                            LAYER_LIMIT);
    if (program_find_own(argv[0], &program, err) < 0)
        return error_pass(err);
    if (pass_fd(&launch, report, STDOUT_FILENO) || pass_fd(&launch, image, PACKER_IMAGE_FD))
        return error_set(err, errno, "start the packer");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        auto_fd int fd = openat(node->dir, json_get_text(layer, "path", ""), O_RDONLY | O_CLOEXEC);

        argv[3 + i] = json_get_text(layer, "diff_id", "-");
        if (fd < 0 || pass_fd(&launch, fd, PACKER_FIRST_LAYER_FD + (int)i))
            return error_set(err, errno, "open layer %zu", i + 1);
    }
    posix_spawn_file_actions_addclosefrom_np(&launch.actions,
                                             PACKER_FIRST_LAYER_FD + (int)json_array_size(layers));
    int failure = posix_spawn(&child, program, &launch.actions, NULL, (char *const *)argv,
                              (char *const[]){NULL});
    return failure ? error_set(err, failure, "start the packer") : child;
}

/* The packer has read hostile bytes, so its report is checked like them. */
static int take_report(const struct buffer *report, struct error *err)
{
    struct error said;

    if (report->len != sizeof(said))
        return error_refuse(err, EINVAL, REASON_BAD_IMAGE,
                            "the packer died; the layers may need too much memory or time");
    memcpy(&said, report->ptr, sizeof(said));
    said.text[sizeof(said.text) - 1] = '\0';
    if (said.code == ENOSPC || said.code == EDQUOT)
        return error_refuse(err, ENOSPC, REASON_HOST_DISK_FULL,
                            "the host's disk has no room for the image");
    return error_refuse(err, EINVAL, said.code == EXDEV ? PACKER_CANNOT_SPLIT : "bad_image", "%s",
                        said.text);
}

static int run_packer(const struct node *node, const json_t *layers, int under_count, int dir,
                      struct error *err)
{
    auto_fd int image = openat(dir, "image", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    auto_buffer struct buffer report = {0};
    int ends[2], status = -1;

    if (image < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "make the image");

    pid_t child = spawn_packer(node, layers, under_count, image, ends[1], err);
    close_fd(&ends[1]);
    int result = child < 0 ? child : io_read_to_end(ends[0], sizeof(struct error), &report);
    close_fd(&ends[0]);
    if (child < 0)
        return error_pass(err);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0 && result == 0 ? 0 : take_report(&report, err);
}

/* Its name is known only once it is stored, and the collector may take it just before the pin. */
static int store_pinned(const struct node *node, int dir, char ret[DIGEST_SIZE], struct error *err)
{
    if (asset_store_file(node->dir, dir, "image", ret, err) < 0)
        return error_pass(err);
    pins_add_name(ret);
    return asset_exists(node->dir, ret) ? 0 : asset_store_file(node->dir, dir, "image", ret, err);
}

int pack_image(const struct node *node, const json_t *layers, int under_count,
               char ret[DIGEST_SIZE], struct error *err)
{
    struct spare_vm spare_vm;

    if (spare_vm_make(node, &spare_vm, err) < 0)
        return error_pass(err);
    int result = run_packer(node, layers, under_count, spare_vm.dir, err);
    if (result >= 0)
        result = store_pinned(node, spare_vm.dir, ret, err);
    spare_vm_discard(node, &spare_vm);
    return result;
}

/* What the project's templates have of an image's first layers. */
struct kinship {
    size_t common;      /* the most layers that one of them shares */
    size_t ready_count; /* the most that an asset holds with nothing else, */
    const char *ready;  /* and that asset */
    const json_t *twin; /* one with the very same layers */
};

static struct kinship find_kin(const json_t *templates, const json_t *ids)
{
    struct kinship kin = {0};

    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *other = json_array_get(templates, i),
                     *theirs = json_object_get(other, "layers");
        const char *under = json_get_text(other, "under", NULL);
        size_t bottom =
            under ? (size_t)json_get_integer(other, "under_layers", 0) : json_array_size(theirs);
        size_t common = 0;

        while (json_equal(json_array_get(ids, common), json_array_get(theirs, common)))
            common++;
        if (json_equal(ids, theirs))
            kin.twin = other;
        if (common > kin.common)
            kin.common = common;
        if (bottom <= common && bottom > kin.ready_count) {
            kin.ready_count = bottom;
            kin.ready = under ? under : json_get_text(other, "image", "");
        }
    }
    return kin;
}

static int64_t size_of_layers(const struct node *node, const json_t *layers, size_t from, size_t to)
{
    struct stat status;
    int64_t size = 0;

    for (; from < to; from++) {
        if (fstatat(node->dir, json_get_text(json_array_get(layers, from), "path", ""), &status,
                    0) == 0)
            size += status.st_size;
    }
    return size;
}

static int pack_over_kin(const struct node *node, const json_t *layers, struct kinship kin,
                         json_t *template, struct error *err)
{
    char under[DIGEST_SIZE], image[DIGEST_SIZE];

    if (size_of_layers(node, layers, kin.ready_count, kin.common) >= SHARING_THRESHOLD) {
        auto_json json_t *shared = json_array();

        while (json_array_size(shared) < kin.common)
            json_array_append(shared, json_array_get(layers, json_array_size(shared)));
        if (pack_image(node, shared, 0, under, err) < 0)
            return error_pass(err);
        kin = (struct kinship){.ready_count = kin.common, .ready = under};
    }
    if (pack_image(node, layers, (int)kin.ready_count, image, err) < 0)
        return error_pass(err);
    return json_object_update_new(
        template, json_pack("{ss ss* so*}", "image", image, "under", kin.ready, "under_layers",
                            kin.ready ? json_integer((json_int_t)kin.ready_count) : NULL));
}

int pack_template(const struct node *node, const char *project, const json_t *layers,
                  json_t *template, struct error *err)
{
    auto_json json_t *templates = NULL;
    auto_json json_t *ids = json_array();

    for (size_t i = 0; i < json_array_size(layers); i++)
        (void)json_array_append(ids, json_object_get(json_array_get(layers, i), "diff_id"));
    if (!json_array_size(ids) || json_array_size(ids) < json_array_size(layers))
        return pack_over_kin(node, layers, (struct kinship){0}, template, err);
    if (catalog_templates(node->catalog, project, &templates, err) < 0)
        return error_pass(err);

    struct kinship kin = find_kin(templates, ids);
    pins_add(kin.twin);
    if (kin.ready)
        pins_add_name(kin.ready);
    json_object_set(template, "layers", ids);
    if (kin.twin) {
        (void)json_object_set(template, "under_layers", json_object_get(kin.twin, "under_layers"));
        return json_object_update_new(template, template_images(kin.twin));
    }
    if (pack_over_kin(node, layers, kin, template, err) >= 0)
        return 0;
    return text_equal(err->reason, PACKER_CANNOT_SPLIT)
               ? pack_over_kin(node, layers, (struct kinship){0}, template, err)
               : error_pass(err);
}

#include "node/build/packing.h"

#include "lib/base/program.h"
#include "lib/base/spawning.h"
#include "lib/image/assets.h"
#include "lib/image/catalog.h"
#include "node/folders.h"
#include "node/pool/pins.h"
#include "protocol/packer.h"

/* Shared layers that are smaller than this are not worth an image of their own. */
#define SHARING_THRESHOLD (4 * MIB)

/* The packer's descriptors, of which this owns the layers. */
struct packer_fds {
    int of[PACKER_FIRST_LAYER_FD + LAYER_LIMIT];
    size_t count;
};

static void close_layers(struct packer_fds *fds)
{
    while (fds->count > PACKER_FIRST_LAYER_FD)
        close_fd(&fds->of[--fds->count]);
}

static int spawn_packer(const struct node *node, struct layer_files layers, int under_count,
                        int image, int report, struct error *err)
{
    __attribute__((cleanup(close_layers))) struct packer_fds fds = {
        {SPAWN_NULL, report, STDERR_FILENO, [PACKER_IMAGE_FD] = image}, PACKER_FIRST_LAYER_FD};
    auto_free char *limit = text_format("%lld", (long long)(node->config->max_image_mib * MIB));
    auto_free char *under = text_format("%d", under_count);
    const char *argv[LAYER_LIMIT + 4] = {"berth-packer", limit, under};
    auto_free char *program = NULL;

    if (layers.count > LAYER_LIMIT)
        return error_refuse(err, E2BIG, REASON_BAD_IMAGE, "an image has at most %d layers",
                            LAYER_LIMIT);
    if (program_find_own(argv[0], &program, err) < 0)
        return error_pass(err);
    for (size_t i = 0; i < layers.count; i++) {
        const struct layer_file *layer = &layers.items[i];
        int fd = openat(node->dir, layer->path, O_RDONLY | O_CLOEXEC);

        if (fd < 0)
            return error_set(err, errno, "open layer %zu", i + 1);
        fds.of[fds.count++] = fd;
        argv[3 + i] = *layer->diff_id.hex ? layer->diff_id.hex : "-";
    }

    pid_t child =
        spawn_program(&(struct spawn_plan){program, argv, SPAWN_NO_ENVIRONMENT, fds.of, fds.count});
    return child < 0 ? error_set(err, child, "start the packer") : child;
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
    return error_refuse(err, EINVAL, said.code == EXDEV ? PACKER_CANNOT_SPLIT : REASON_BAD_IMAGE,
                        "%s", said.text);
}

static int run_packer(const struct node *node, struct layer_files layers, int under_count, int dir,
                      struct error *err)
{
    auto_fd int image = openat(dir, "image", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    auto_buffer struct buffer report = {0};
    int ends[2];

    if (image < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "make the image");

    pid_t child = spawn_packer(node, layers, under_count, image, ends[1], err);
    close_fd(&ends[1]);
    int result = child < 0 ? child : io_read_to_end(ends[0], sizeof(struct error), &report);
    close_fd(&ends[0]);
    if (child < 0)
        return error_pass(err);
    return spawn_wait(child) == 0 && result == 0 ? 0 : take_report(&report, err);
}

/* An image can be pinned only once it is stored, since its name is its digest. The collector may
 * remove it between the two steps, and then it is stored again. */
static int store_pinned(const struct node *node, int dir, struct digest *ret, struct error *err)
{
    if (asset_store_file(node->dir, dir, "image", ret->hex, err) < 0)
        return error_pass(err);
    pins_add_name(ret->hex);
    return asset_exists(node->dir, ret->hex)
               ? 0
               : asset_store_file(node->dir, dir, "image", ret->hex, err);
}

int pack_image(const struct node *node, struct layer_files layers, int under_count,
               struct digest *ret, struct error *err)
{
    auto_work_folder struct work_folder folder = {0};

    if (work_folder_make(node, &folder, err) < 0 ||
        run_packer(node, layers, under_count, folder.dir, err) < 0)
        return error_pass(err);
    return store_pinned(node, folder.dir, ret, err);
}

/* What the project's templates have in common with a new image's first layers. */
struct overlap {
    size_t common;               /* the most layers that one template shares */
    struct digest ready;         /* the largest image that holds shared layers and nothing else */
    size_t ready_count;          /* how many layers that holds, or 0 if there is none */
    const struct template *twin; /* a template with the very same layers, or NULL */
};

static struct overlap find_overlap(struct template_list templates, struct digest_list ids)
{
    struct overlap overlap = {0};

    FOR_EACH (other, templates) {
        bool is_split = *other->images.under.hex;
        size_t bottom = is_split ? (size_t)other->under_layers : other->layers.count;
        size_t common = 0;

        while (common < min_size(ids.count, other->layers.count) &&
               text_equal(ids.items[common].hex, other->layers.items[common].hex))
            common++;
        if (common == ids.count && common == other->layers.count)
            overlap.twin = other;
        if (common > overlap.common)
            overlap.common = common;
        if (bottom <= common && bottom > overlap.ready_count) {
            overlap.ready_count = bottom;
            overlap.ready = is_split ? other->images.under : other->images.image;
        }
    }
    return overlap;
}

static int64_t size_of_layers(const struct node *node, struct layer_files layers, size_t from,
                              size_t to)
{
    struct stat status;
    int64_t size = 0;

    for (; from < to; from++) {
        if (fstatat(node->dir, layers.items[from].path, &status, 0) == 0)
            size += status.st_size;
    }
    return size;
}

/* Sets the template's images and under_layers. */
static int pack_over(const struct node *node, struct layer_files layers, struct overlap overlap,
                     struct template *template, struct error *err)
{
    if (size_of_layers(node, layers, overlap.ready_count, overlap.common) >= SHARING_THRESHOLD) {
        if (pack_image(node, (struct layer_files){layers.items, overlap.common}, 0, &overlap.ready,
                       err) < 0)
            return error_pass(err);
        overlap.ready_count = overlap.common;
    }
    template->images.under = overlap.ready;
    template->under_layers = (int64_t)overlap.ready_count;
    return pack_image(node, layers, (int)overlap.ready_count, &template->images.image, err);
}

int pack_template(const struct node *node, const char *project, struct layer_files layers,
                  struct arena *arena, struct template *ret, struct error *err)
{
    struct template_list templates = {0};
    struct digest_list ids = {0};

    *ret = (struct template){0};
    FOR_EACH (layer, layers) {
        if (*layer->diff_id.hex)
            LIST_ADD(arena, &ids, layer->diff_id);
    }
    if (!ids.count || ids.count < layers.count)
        return pack_over(node, layers, (struct overlap){0}, ret, err);
    if (catalog_templates(node->catalog, project, arena, &templates, err) < 0)
        return error_pass(err);

    struct overlap overlap = find_overlap(templates, ids);
    pins_add_template(overlap.twin);
    pins_add_name(overlap.ready.hex);
    ret->layers = ids;
    if (overlap.twin) {
        ret->images = overlap.twin->images;
        ret->under_layers = overlap.twin->under_layers;
        return 0;
    }
    if (pack_over(node, layers, overlap, ret, err) >= 0)
        return 0;
    return error_is(err, PACKER_CANNOT_SPLIT)
               ? pack_over(node, layers, (struct overlap){0}, ret, err)
               : error_pass(err);
}

/* Layers. Each line of the input becomes an entry, since mutation seldom finds a tar checksum; the
 * input is also tried as it is. */
#include <sys/mman.h>

#include "lib/tar/tar.h"
#include "packer/erofs.h"
#include "packer/layer.h"

static void apply(struct tree *tree, struct bytes layer)
{
    auto_fd int fd = memfd_create("layer", 0);
    struct error err;

    if (layer.len && pwrite(fd, layer.ptr, layer.len, 0) < 0)
        abort();
    (void)layer_apply(tree, fd, NULL, &err);
    tree->layer++;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = bytes_to_text(bytes_of(data, size));
    auto_fd int image = memfd_create("image", 0);
    struct tree tree = tree_new(image, MIB, (int)(size % 3) - 1);
    auto_buffer struct buffer layer = {0};
    struct error err;

    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        if (!*line || !rest) {
            apply(&tree, buffer_bytes(&layer));
            layer.len = 0;
            continue;
        }
        enum tar_type type = TAR_FILE + (uint8_t)*line++ % 7;
        const char *name = strsep(&line, " ");
        auto_free char *path =
            text_format("%s%s", *name == '!' ? ".wh." : "", name + (*name == '!'));
        tar_append_header(&layer, &(struct tar_entry){type, path, line ? line : "", 0755});
    }
    apply(&tree, bytes_of(data, size));
    (void)erofs_finish(&tree, &err);
    tree_free(&tree);
    return 0;
}

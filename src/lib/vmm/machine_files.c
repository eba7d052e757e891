#include "lib/vmm/machine_files.h"

static const char *asset_path(const struct digest *asset, struct arena *arena)
{
    return arena_format(arena, "../../assets/%s", asset->hex);
}

struct machine_files machine_files_of(const struct machine *machine, struct arena *arena)
{
    const struct template_images *images = &machine->template.images;
    struct machine_files files = {
        .kernel = asset_path(&machine->kernel, arena),
        .initramfs = asset_path(&machine->initramfs, arena),
        .modules = asset_path(&machine->modules, arena),
        .image = asset_path(&images->image, arena),
        .under = *images->under.hex ? asset_path(&images->under, arena) : NULL,
    };

    FOR_EACH (volume, machine->volumes) {
        if (volume->slot >= 0 && volume->slot < GUEST_VOLUME_SLOTS)
            files.volumes[volume->slot] = volume->file;
    }
    return files;
}

/* The small parsers of what a guest, a VMM, the loader or the kernel prints. */
#include "keeper/worker/console.h"
#include "lib/vmm/cgroup.h"
#include "lib/vmm/engine_files.h"
#include "lib/vmm/memory_image.h"
#include "lib/vmm/qemu_build.h"
#include "protocol/host_class.h"

#define SUMMARY_LIMIT 40

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_free char *text = bytes_to_text(bytes_of(data, size));
    auto_buffer struct buffer summary = {0};
    auto_arena struct arena arena = {0};
    struct text_map content = {0};
    auto_free char *version = NULL;
    struct error err;
    struct memory_layout layout;

    console_summarize(bytes_of(data, size), SUMMARY_LIMIT, &summary);
    for (size_t i = 0; i < summary.len; i++) {
        if (i >= SUMMARY_LIMIT || summary.ptr[i] < ' ' || summary.ptr[i] > '~')
            abort();
    }
    if (memory_image_locate(text, "vm/memory", 4096, &layout) && !strstr(text, "vm/memory"))
        abort();
    (void)console_shows_halt(bytes_of(data, size));
    if (!host_class_fits(text, text))
        abort();
    (void)qemu_check_version(text, &version, &err);
    (void)engine_files_add_listed(&arena, &content, text, &err);
    (void)cgroup_plan_from(text, "vm", &arena);
    return 0;
}

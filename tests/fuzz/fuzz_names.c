#include <sys/mman.h>

#include "lib/base/io.h"
#include "lib/policy/name_table.h"

/* Whatever the file holds, a name that is added keeps its address when it is read again. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    auto_fd int additions = memfd_create("names", 0);
    auto_buffer struct buffer content = {0};
    struct names *names = NULL;
    struct error err;
    uint32_t address;

    buffer_printf(&content, NAMES_HEADER);
    buffer_append(&content, bytes_of(data, size));
    if (names_load(buffer_bytes(&content), additions, &names, &err) < 0)
        abort();

    bool added = names_assign(names, "a.test", NAMES_LIMIT, &address) == 0;
    names_free(names);
    if (lseek(additions, 0, SEEK_SET) < 0 || io_read_to_end(additions, SIZE_MAX, &content) < 0 ||
        names_load(buffer_bytes(&content), -1, &names, &err) < 0 ||
        (added && !text_equal(names_find(names, address), "a.test")))
        abort();
    names_free(names);
    return 0;
}

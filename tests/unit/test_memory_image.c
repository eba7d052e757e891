/* This process stands in for a VMM, with a private mapping of its own. */
#include <sys/mman.h>
#include <sys/pidfd.h>

#include "lib/vmm/memory_image.h"
#include "scratch_folder.h"

#define PAGE 4096
/* No whole number of batches. */
#define SIZE (40 * MIB + 3 * (int64_t)PAGE)
#define CHANGES 300

static struct error err;

/* Runs of pages, a third of them zeros. */
static void scribble(uint8_t *memory, unsigned *seed)
{
    for (int i = 0; i < CHANGES; i++) {
        size_t start = (size_t)rand_r(seed) % SIZE;
        size_t length = min_size((size_t)rand_r(seed) % (100 * (size_t)PAGE), SIZE - start);

        memset(memory + start, i % 3 ? rand_r(seed) : 0, length);
    }
    memory[0]++;
    memory[SIZE - 1]++;
}

static void assert_image_is(int image, const uint8_t *memory)
{
    auto_free uint8_t *copy = alloc_zeroed(SIZE + 1);

    assert_int_equal(pread(image, copy, SIZE + 1, 0), SIZE);
    assert_int_equal(memcmp(copy, memory, SIZE), 0);
}

static void a_copy_and_each_amendment_equal_the_memory(void **state)
{
    auto_fd int self = pidfd_open(getpid(), 0);
    const struct jail jail = {getpid(), self};
    auto_free uint8_t *first = alloc_zeroed(SIZE);
    struct scratch scratch;
    unsigned seed = 1;

    scratch_make(&scratch);
    scribble(first, &seed);
    assert_int_equal(
        file_replace(scratch.dir, "base", bytes_of(first, SIZE), 0400, SURVIVES_CRASH, &err), 0);
    auto_free char *path = text_format("%s/base", scratch.path);
    auto_fd int base = open(path, O_RDONLY | O_CLOEXEC);
    uint8_t *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE, base, 0);
    assert_true(memory != MAP_FAILED);
    /* The kernel then lists two mappings. */
    assert_int_equal(madvise(memory, 7 * MIB + PAGE, MADV_DONTFORK), 0);

    scribble(memory, &seed);
    auto_fd int image = memory_image_save(&jail, path, SIZE, scratch.dir, "image", &err);
    assert_true(image >= 0);
    assert_image_is(image, memory);
    for (int round = 0; round < 3; round++) {
        scribble(memory, &seed);
        assert_int_equal(memory_image_amend(&jail, path, SIZE, image, &err), 0);
        assert_image_is(image, memory);
    }
    assert_image_is(base, first);

    /* Whichever thread meets the one page that cannot be written, the whole copy fails. */
    for (int64_t at = 0; at < SIZE; at += 4 * MIB) {
        auto_fd int read_only = openat(scratch.dir, "image", O_RDONLY | O_CLOEXEC);

        memory[at]++;
        assert_int_equal(memory_image_amend(&jail, path, SIZE, read_only, &err), -EBADF);
        assert_int_equal(memory_image_amend(&jail, path, SIZE, image, &err), 0);
    }
    assert_int_equal(munmap(memory, SIZE), 0);
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_and_each_amendment_equal_the_memory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

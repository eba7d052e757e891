#include "unit.h"

#include <archive.h>
#include <archive_entry.h>

#include "lib/base/program.h"
#include "lib/image/assets.h"
#include "lib/image/catalog.h"
#include "lib/image/disk.h"
#include "lib/image/kernel.h"
#include "protocol/images/build_vm_calls.h"
#include "protocol/images/cache_calls.h"

static const char elf[] = "\177ELF\2\1\1\0\0\0\0\0\0\0\0\0\2\0\x3e\0"
                          "Linux version %s Linux version 6.12.1-test (someone)";
static char top[] = "/tmp/berth-unit-XXXXXX";
static struct error err;
static int node_dir;

static void add_template(const char *name, const char *tag, const char *alias)
{
    auto_free char *content = text_format("%s %s", name, tag);
    auto_arena struct arena arena = {0};
    struct template template = {name, tag, {&alias, alias != NULL}};

    assert_int_equal(asset_store(node_dir, bytes_of_text(content), template.images.image.hex, &err),
                     0);
    assert_int_equal(catalog_add_template(node_dir, "p", &template, &arena, &err), 0);
}

/* outcome is "NAME:TAG", or the reason for a refusal. */
static void assert_finds(const char *reference, const char *outcome)
{
    auto_arena struct arena arena = {0};
    struct template found = {0};

    if (catalog_find_template(node_dir, "p", reference, &arena, &found, &err) < 0) {
        assert_string_equal(err.reason, outcome);
        return;
    }
    auto_free char *text = text_format("%s:%s", found.name, found.tag);
    assert_string_equal(text, outcome);
}

static void templates_are_found_by_name_alias_tag_and_digest(void **state)
{
    auto_arena struct arena arena = {0};
    struct template_list all = {0};

    assert_finds("base", "template_not_found");
    add_template("node", "latest", "base");
    add_template("base", "old", NULL);
    add_template("base", "latest", "seed");
    assert_int_equal(catalog_templates(node_dir, "p", &arena, &all, &err), 0);
    auto_free char *pinned = text_format("seed@%.15s", all.items[1].digest);

    assert_finds("base", "base:latest");
    assert_finds("seed:old", "base:old");
    assert_finds(pinned, "base:old");
    assert_finds("base:new", "template_release_not_found");
    assert_finds("base@sha256:", "template_release_not_found");
    assert_finds("../p/base", "template_not_found");
    assert_finds("", "template_not_found");
    assert_int_equal(catalog_templates(node_dir, "..", &arena, &all, &err), -EINVAL);
}

/* The golden copies are templates that the first release stored, each with the digest it gave. */
static void digests_are_those_of_the_first_release(void **state)
{
    auto_buffer struct buffer text = {0};
    auto_arena struct arena arena = {0};
    int checked = 0;

    assert_int_equal(file_read(AT_FDCWD, "golden/images/template.jsonl", MIB, &text, &err), 0);
    for (char *rest = (char *)text.ptr, *line; (line = strsep(&rest, "\n")) && *line;) {
        struct template template = {0};

        assert_int_equal(template_decode(bytes_of_text(line), &arena, &template, &err), 0);
        if (!*template.digest)
            continue;
        assert_string_equal(template_compute_digest(&template, &arena), template.digest);
        checked++;
    }
    assert_true(checked >= 6);
}

#define IMAGE "\"image\":\"1111111111111111111111111111111111111111111111111111111111111111\""

static void requests_that_could_name_another_path_or_a_bad_size_are_refused(void **state)
{
    struct template_add_request add;
    struct build_vm_open_request open;
    struct cache_request cache;
    const struct {
        struct message target;
        const char *text, *complaint;
    } cases[] = {
        {template_add_request_target(&add), "{\"project\":\"..\",\"template\":{" IMAGE "}}",
         "project must be"},
        {template_add_request_target(&add), "{\"template\":{}}", "template.image is missing"},
        {template_add_request_target(&add), "{\"template\":{" IMAGE ",\"under\":\"../a\"}}",
         "template.under is not"},
        {template_add_request_target(&add), "{\"template\":{" IMAGE ",\"digest\":\"../a\"}}",
         "digest is not"},
        {template_add_request_target(&add),
         "{\"template\":{" IMAGE ",\"start\":{\"timeout_ms\":1800001}}}",
         "template.start.timeout_ms must"},
        {template_add_request_target(&add),
         "{\"template\":{" IMAGE ",\"resources\":{\"vcpus\":0}}}", "template.resources.vcpus must"},
        {build_vm_open_request_target(&open), "{\"images\":{" IMAGE "}}", "project must be"},
        {build_vm_open_request_target(&open),
         "{\"project\":\"p\",\"images\":{" IMAGE "},\"step\":\"../a\"}", "step is not"},
        {cache_request_target(&cache), "{\"project\":\"p\",\"layer\":\"../a\"}",
         "digest must be 64"},
    };
    auto_arena struct arena arena = {0};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(
            message_decode(bytes_of_text(cases[i].text), &arena, cases[i].target, &err), -EINVAL);
        assert_string_equal(err.reason, "bad_value");
        if (!text_starts_with(err.text, cases[i].complaint))
            fail_msg("case %zu: %s", i, err.text);
    }
}

static void a_missing_kernel_means_not_set_up(void **state)
{
    auto_arena struct arena arena = {0};
    struct guest_kernel kernel = {0};

    assert_int_equal(catalog_kernel(node_dir, &arena, &kernel, &err), -ENOPKG);
    assert_string_equal(err.reason, "not_set_up");
}

static void a_file_is_stored_under_its_sha256(void **state)
{
    char digest[DIGEST_SIZE];

    assert_int_equal(file_replace(node_dir, "f", bytes_of_text("abc"), 0600, SURVIVES_CRASH, &err),
                     0);
    for (int time = 0; time < 2; time++)
        assert_int_equal(asset_store_file(node_dir, node_dir, "f", digest, &err), 0);
    assert_string_equal(digest, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    assert_true(asset_exists(node_dir, digest));
}

static void make_bzimage(int filter, struct buffer *image)
{
    struct archive *writer = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    uint8_t *start = memset(buffer_reserve(image, 2048), 0, 2048);
    size_t packed = 0;

    archive_write_add_filter(writer, filter);
    archive_write_set_format_raw(writer);
    archive_write_open_memory(writer, start + 1024, 1000, &packed);
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_write_header(writer, entry);
    archive_write_data(writer, elf, sizeof(elf));
    archive_write_free(writer);
    archive_entry_free(entry);

    size_t length = packed + (filter == ARCHIVE_FILTER_GZIP ? 0 : 4);
    start[0x1f1] = 1;
    store_integer(start + 0x202, 4, 0x48647253);
    start[0x24c] = (uint8_t)length;
    buffer_commit(image, 1024 + length);
}

static void a_bzimage_is_unpacked_unless_it_is_cut(void **state)
{
    const int filters[] = {ARCHIVE_FILTER_GZIP, ARCHIVE_FILTER_XZ, ARCHIVE_FILTER_ZSTD};

    for (size_t i = 0; i < COUNT_OF(filters); i++) {
        auto_buffer struct buffer image = {0};
        auto_buffer struct buffer unpacked = {0};

        make_bzimage(filters[i], &image);
        for (size_t length = 0; length < image.len; length++)
            assert_int_equal(kernel_unpack(bytes_of(image.ptr, length), &unpacked, &err), -ENOEXEC);
        assert_int_equal(kernel_unpack(buffer_bytes(&image), &unpacked, &err), 0);
        assert_int_equal(unpacked.len, sizeof(elf));
        assert_memory_equal(unpacked.ptr, elf, sizeof(elf));
        auto_free char *release = kernel_release(buffer_bytes(&unpacked));
        assert_string_equal(release, "6.12.1-test");
    }
}

static void disks_of_every_size_are_sound_and_sparse(void **state)
{
    const int64_t sizes[] = {DISK_MIN_MIB, 129, 8192, DISK_MAX_MIB};
    const char *const check[] = {"e2fsck", "-fn", "disk", NULL};
    struct stat status;

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(disk_format(node_dir, "disk", sizes[i], 0, &err), 0);
        assert_int_equal(fstatat(node_dir, "disk", &status, 0), 0);
        assert_int_equal(status.st_size, sizes[i] * MIB);
        assert_true(status.st_blocks * 512 < 2 * MIB);
        assert_int_equal(program_run(node_dir, check, NULL, &err), 0);
    }
    assert_int_equal(disk_format(node_dir, "small", DISK_MIN_MIB - 1, 0, &err), -EINVAL);
    assert_false(file_exists(node_dir, "small"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(templates_are_found_by_name_alias_tag_and_digest),
        cmocka_unit_test(digests_are_those_of_the_first_release),
        cmocka_unit_test(requests_that_could_name_another_path_or_a_bad_size_are_refused),
        cmocka_unit_test(a_missing_kernel_means_not_set_up),
        cmocka_unit_test(a_file_is_stored_under_its_sha256),
        cmocka_unit_test(a_bzimage_is_unpacked_unless_it_is_cut),
        cmocka_unit_test(disks_of_every_size_are_sound_and_sparse),
    };

    if (!mkdtemp(top) || (node_dir = folder_open(AT_FDCWD, top, &err)) < 0)
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return tree_remove(AT_FDCWD, top, &err) < 0 || failures;
}

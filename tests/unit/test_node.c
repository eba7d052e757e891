#include <sys/socket.h>
#include <sys/stat.h>

#include "lib/config/home.h"
#include "node/admin/garbage.h"
#include "node/dispatch.h"
#include "node/pool/boot_snapshot.h"
#include "node/sandbox/settle.h"
#include "protocol/codec/schema.h"
#include "scratch_folder.h"

#define ID "01a2b3c4-0000-7000-8000-000000000001"
#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

/* A machine that the first release booted, and the key that it gave the boot snapshot. */
static const char released_machine[] =
    "{\"engine\":{\"files\":\"qemu1-1ec23d6a6d767d4cd1a7ab5f4df77901\",\"version\":"
    "\"10.0.2\",\"vmm\":\"qemu\",\"machine\":\"microvm\",\"accel\":\"tcg\",\"devices\":1,\"c"
    "pu\":\"Westmere-v1,+rdrand,+rdtscp,+fsgsbase\"},\"vcpus\":1,\"memory_mib\":51"
    "2,\"disk_mib\":8192,\"kernel\":\"3b6dc51534348f2e9d992de1eb38d41f02fa4a77ed"
    "faba53ccb09fbbd5a05b48\",\"initramfs\":\"a6333a902894e515f21dfeefa57b8a70f"
    "e8886425e970c902a65c36532c31d3e\",\"modules\":\"0c82eb08b0ce12199ddaa2496a"
    "1ae9e183404ff6793ca63d19ab85d63f4ff1dd\",\"template\":{\"name\":\"base\",\"tag"
    "\":\"latest\",\"aliases\":[\"seed\"],\"image\":\"09e01d55bbd702c4b8ddb48d1b6b5e9"
    "b7c26f466c595c5908575f2c78a9e88e8\",\"env\":{\"LANG\":\"C.UTF-8\",\"PATH\":\"/us"
    "r/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\"},\"user\":\"ro"
    "ot\",\"format\":1,\"digest\":\"sha256:479042d28373c87398bffb3f3bc075c56f6cfe"
    "39acaed2c42470259cbbbf102b\",\"size_bytes\":313049088,\"created_at_ms\":179"
    "8758133173},\"authority\":{\"file\":\"37a8eec1ce19687d132fe29051dca629d164e"
    "2c4958ba141d5f4133a33f0688f\",\"certificate\":\"-----BEGIN CERTIFICATE----"
    "-\\nMIIB1TCCAXygAwIBAgIQRznc+CwQY5PSGuSJQY91JTAKBggqhkjOPQQDAjA4MTYw\\nNAY"
    "DVQQDDC1iZXJ0aCBDQSAwMWEyY2U1Ni1lZmVhLTc0ZDgtYTFmZi1jZWNkY2Zl\\nNjdkMTcw"
    "IBcNMjYxMjMwMjMwMjEzWhgPMjA1NjEyMjMyMzAyMTNaMDgxNjA0BgNV\\nBAMMLWJlcnRoI"
    "ENBIDAxYTJjZTU2LWVmZWEtNzRkOC1hMWZmLWNlY2RjZmU2N2Qx\\nNzBZMBMGByqGSM49Ag"
    "EGCCqGSM49AwEHA0IABEcRTyU+k6LsOHSAvAX55QdI9P6n\\nfzcsSC24C6emZA+xGHBahZj"
    "+xS/yMvHlXecd+eyT8qOKcKEY3KwhVe23DA+jZjBk\\nMBIGA1UdEwEB/wQIMAYBAf8CAQAw"
    "DgYDVR0PAQH/BAQDAgEGMB0GA1UdDgQWBBTh\\nIJwHWEmMolUvoOBr1oXKfUDHrzAfBgNVH"
    "SMEGDAWgBThIJwHWEmMolUvoOBr1oXK\\nfUDHrzAKBggqhkjOPQQDAgNHADBEAiBj3EyNjj"
    "RKZsJEeIkVXpWBBWP+8ahRdL/R\\n6ZcuZoZRlQIgNRltkHrh2SVlU773hUGW6lKsBBEXdCB"
    "Mt/Pxj2vPzp0=\\n-----END CERTIFICATE-----\\n\",\"hash\":\"64c4b675\"}}";
#define RELEASED_KEY "1cf9b6b5819946c144108ebe0df128366a6b1f6910d2a79688ad1d288d2a80d8"

static json_t *parse(const char *text)
{
    json_t *tree = json_loads(text, 0, NULL);

    if (!tree)
        fail_msg("malformed: %s", text);
    return tree;
}

static struct boot_snapshot boot_snapshot_of(const json_t *tree)
{
    auto_arena struct arena arena = {0};
    struct machine machine = {0};
    struct error err;

    if (message_from_json(tree, &arena, machine_target(&machine), &err) < 0)
        fail_msg("%s", err.text);
    return boot_snapshot_for("default", &machine);
}

static void a_boot_snapshot_keeps_the_key_that_the_release_gave_it(void **state)
{
    auto_json json_t *machine = parse(released_machine);

    assert_string_equal(boot_snapshot_of(machine).path, "bases/" RELEASED_KEY);
    json_object_set_new(machine, "volumes", parse("[{\"slot\":0,\"file\":\"side0\"}]"));
    assert_string_equal(boot_snapshot_of(machine).path, "bases/" RELEASED_KEY);
}

/* The release hashed the tree itself, so no member may be gained or lost on the way to a struct. */
static void a_key_covers_each_member_as_it_was_stored(void **state)
{
    static const char *const changes[] = {
        "{\"template\":{\"env\":{},\"aliases\":[],\"workdir\":\"\",\"source\":\"caf\\u00e9\"}}",
        "{\"template\":{\"under\":\"" HEX "\",\"under_layers\":1,\"layers\":[\"" HEX "\"]}}",
        "{\"template\":{\"start\":{\"argv\":[\"a\"],\"timeout_ms\":300000,\"ready\":[\"b\"]}}}",
        "{\"template\":{\"resources\":{\"memory_mib\":256}},\"memory_mib\":256}",
        "{\"engine\":{\"accel\":\"kvm\",\"host_cpu\":\"AMD-25-1\",\"cpu_features\":\"1f.0\"}}",
    };

    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        auto_json json_t *machine = parse(released_machine), *change = parse(changes[i]);
        char digest[DIGEST_SIZE];

        json_object_update_recursive(machine, change);
        auto_free char *canonical = json_dumps(machine, JSON_COMPACT | JSON_SORT_KEYS);
        auto_free char *key = text_format("default\n%s", canonical);
        digest_of(bytes_of_text(key), digest);
        assert_string_equal(boot_snapshot_of(machine).path + strlen("bases/"), digest);
    }
}

struct home {
    struct scratch scratch;
    struct arena arena;
    int names;
};

static int make_home(void **state)
{
    struct home *home = *state = alloc_zeroed(sizeof(*home));

    scratch_make(&home->scratch);
    return 0;
}

static int remove_home(void **state)
{
    auto_free struct home *home = *state;

    scratch_remove(&home->scratch);
    arena_free(&home->arena);
    return 0;
}

static void put_file(struct home *home, const char *path, const char *text)
{
    const char *slash = strrchr(path, '/');
    const char *folder =
        slash ? arena_text_of_bytes(&home->arena, bytes_of(path, slash - path)) : ".";
    struct error err;
    auto_fd int made = folder_make(home->scratch.dir, folder, 0700, &err);

    assert_true(made >= 0);
    assert_int_equal(
        file_replace(home->scratch.dir, path, bytes_of_text(text), 0600, SURVIVES_CRASH, &err), 0);
}

/* Each of these makes something that nothing else names, and returns its name. */
static const char *new_in(struct home *home, const char *folder)
{
    const char *name = arena_format(&home->arena, "%064x", ++home->names);

    put_file(home, arena_format(&home->arena, "%s/%s", folder, name), "");
    return name;
}

static const char *new_template(struct home *home)
{
    return arena_format(&home->arena,
                        "{\"format\":1,\"name\":\"t\",\"tag\":\"latest\",\"image\":\"%s\","
                        "\"under\":\"%s\",\"digest\":\"sha256:%064x\"}",
                        new_in(home, "assets"), new_in(home, "assets"), 1000 + home->names);
}

static const char *machine_with(struct home *home, const char *template)
{
    return arena_format(
        &home->arena,
        "{\"engine\":{\"files\":\"%s\",\"vmm\":\"qemu\",\"accel\":\"tcg\"},\"vcpus\":1,"
        "\"kernel\":\"%s\",\"initramfs\":\"%s\",\"modules\":\"%s\",\"template\":%s}",
        new_in(home, "engines"), new_in(home, "assets"), new_in(home, "assets"),
        new_in(home, "assets"), template);
}

/* It passes for a sandbox's record and for a manifest. */
static const char *document_with(struct home *home, int format, const char *machine)
{
    return arena_format(&home->arena,
                        "{\"format\":%d,\"machine\":%s,\"files\":{\"memory\":{\"size\":1},"
                        "\"state\":{\"size\":1}}}",
                        format, machine);
}

static const char *const machine_documents[] = {
    "snapshots/" ID "/manifest.json",
    "sandboxes/" ID "/sandbox.json",
    "sandboxes/" ID "/saved/manifest.json",
    "orphans/" ID "." ID "/sandbox.json",
    "orphans/" ID "." ID "/saved/manifest.json",
};

static const char *const template_documents[] = {
    "templates/default/t/latest.json",
    "templates/other/t/@sha256:" HEX ".json",
};

/* Every asset and VMM build in it is named by exactly one member of one document. */
static void fill_home(struct home *home)
{
    for (size_t i = 0; i < COUNT_OF(machine_documents); i++)
        put_file(home, machine_documents[i],
                 document_with(home, 1, machine_with(home, new_template(home))));
    for (size_t i = 0; i < COUNT_OF(template_documents); i++)
        put_file(home, template_documents[i], new_template(home));
    put_file(home, "kernel.json",
             arena_format(&home->arena,
                          "{\"release\":\"6\",\"kernel\":\"%s\",\"boot_modules\":\"%s\","
                          "\"modules\":\"%s\",\"format\":1}",
                          new_in(home, "assets"), new_in(home, "assets"), new_in(home, "assets")));
    put_file(home, "firecracker.json",
             arena_format(&home->arena, "{\"files\":\"%s\",\"version\":\"1.16.1\",\"format\":1}",
                          new_in(home, "engines")));
}

/* current is the machine of a new VM, or NULL. */
static int find_garbage(struct home *home, const char *current, struct text_list *ret,
                        struct error *err)
{
    auto_hash_map struct hash_map needed = {0};
    struct machine machine = {0};

    if (current) {
        assert_int_equal(machine_decode(bytes_of_text(current), &home->arena, &machine, err), 0);
        garbage_spare_machine(&machine, &needed);
    }
    return garbage_find(home->scratch.dir, &needed, &home->arena, ret, err);
}

static void the_collector_spares_all_that_any_document_names(void **state)
{
    struct home *home = *state;
    struct text_list garbage = {0};
    struct error err;

    fill_home(home);
    const char *asset = arena_format(&home->arena, "assets/%s", new_in(home, "assets"));
    const char *vmm = arena_format(&home->arena, "engines/%s", new_in(home, "engines"));
    put_file(home, "assets/" HEX ".draft", "");
    put_file(home, "engines/" ID, "");

    if (find_garbage(home, NULL, &garbage, &err) < 0)
        fail_msg("%s", err.text);
    assert_int_equal(garbage.count, 2);
    assert_true(text_list_has(garbage, asset) && text_list_has(garbage, vmm));
}

static void assert_damage_stops_collection(struct home *home, const char *path)
{
    const char *damages[] = {
        "{\"format\":1,",
        "{\"format\":1}",
        "{\"format\":1,\"machine\":7,\"image\":7,\"kernel\":7,\"files\":7}",
        document_with(home, 2, machine_with(home, new_template(home))),
    };

    for (size_t i = 0; i < COUNT_OF(damages); i++) {
        struct text_list garbage = {0};
        struct error err;

        fill_home(home);
        put_file(home, path, damages[i]);
        if (find_garbage(home, NULL, &garbage, &err) >= 0)
            fail_msg("%s was read as %s", path, damages[i]);
        assert_int_equal(garbage.count, 0);
        assert_non_null(strstr(err.text, "nothing was collected"));
    }
}

static void a_document_that_does_not_decode_makes_the_collector_keep_everything(void **state)
{
    for (size_t i = 0; i < COUNT_OF(machine_documents); i++)
        assert_damage_stops_collection(*state, machine_documents[i]);
    for (size_t i = 0; i < COUNT_OF(template_documents); i++)
        assert_damage_stops_collection(*state, template_documents[i]);
    assert_damage_stops_collection(*state, "kernel.json");
    assert_damage_stops_collection(*state, "firecracker.json");
}

static void a_boot_snapshot_stays_while_a_new_sandbox_could_use_it(void **state)
{
    struct home *home = *state;
    const char *template = new_template(home), *current = machine_with(home, template);
    const char *outdated = machine_with(home, template);
    struct text_list garbage = {0};
    struct error err;

    put_file(home, template_documents[0], template);
    put_file(home, "bases/current/manifest.json", document_with(home, 1, current));
    put_file(home, "bases/newer/manifest.json", document_with(home, 2, current));
    put_file(home, "bases/outdated/manifest.json", document_with(home, 1, outdated));
    put_file(home, "bases/damaged/manifest.json", "{");
    put_file(home, "sandboxes/" ID "/sandbox.json", document_with(home, 1, outdated));
    assert_int_equal(find_garbage(home, current, &garbage, &err), 0);
    assert_int_equal(garbage.count, 2);
    assert_true(text_list_has(garbage, "bases/outdated") &&
                text_list_has(garbage, "bases/damaged"));

    assert_int_equal(unlinkat(home->scratch.dir, template_documents[0], 0), 0);
    assert_int_equal(find_garbage(home, current, &garbage, &err), 0);
    assert_true(text_list_has(garbage, "bases/current"));
}

/* Starts a node in the home, and has it copy the home as for a backup. */
static void stage_home(struct home *home)
{
    int dir = home->scratch.dir, ends[2];
    struct error err;
    auto_fd int sandboxes = folder_open(dir, "sandboxes", &err);
    struct node node = {&(struct config){0}, .dir = dir, .sandboxes_dir = sandboxes,
                        .pool_dir = -1};

    assert_int_equal(sandbox_table_start(&node, &err), 0);
    settle_all(&node);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    auto_fd int caller = ends[0], callee = ends[1];
    auto_call struct call call = call_of_rpc(callee, rpc_node_stage(NULL, NULL, NULL));
    dispatch_call(&node, &call);
    for (int reply = 0; reply < 2; reply++) {
        if (channel_await_reply(caller, NULL, NO_MESSAGE, 1000, &err) < 0)
            fail_msg("%s", err.text);
    }
}

static void a_backup_takes_from_the_logs_only_what_a_log_can_hold(void **state)
{
    static const struct {
        const char *path;
        mode_t mode;
        bool is_kept;
    } files[] = {
        {"processes/ended/" ID "/start.json", 0600, true},
        {"processes/ended/" ID "/too/deep", 0600},
        {"processes/ended/not-utf-8-\xff", 0600},
        {"processes/read-only", 0444},
        {"network-log/1", 0600, true},
        {"network-log/much/too/very/deep", 0600},
        {"network-log/not-utf-8-\xff", 0600},
        {"network-log/read-only", 0444},
    };
    struct home *home = *state;
    int dir = home->scratch.dir;

    put_file(home, "sandboxes/" ID "/sandbox.json",
             document_with(home, 1, machine_with(home, new_template(home))));
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *path = arena_format(&home->arena, "sandboxes/" ID "/%s", files[i].path);

        put_file(home, path, "");
        assert_int_equal(fchmodat(dir, path, files[i].mode, 0), 0);
    }
    stage_home(home);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *path = arena_format(&home->arena, "sandboxes/" ID "/%s", files[i].path);

        assert_true(file_exists(dir, path));
        if (file_exists(dir, arena_format(&home->arena, STAGED_FOLDER "/%s", path)) !=
            files[i].is_kept)
            fail_msg("the backup is wrong about %s", files[i].path);
    }
}

static void the_node_serves_exactly_the_calls_that_are_marked_as_its_own(void **state)
{
    for (enum call_id id = CALL_UNKNOWN; id < CALL_COUNT; id++) {
        if (call_has(id, TO_NODE) != (dispatch_find(&(struct call){.id = id}) != NULL))
            fail_msg("calls.def and the handlers disagree on %s", call_name(id));
    }
}

/* The node has no folders, so a request that gets past its checks cannot do anything. */
static struct error refusal_of(const char *name, const char *members)
{
    struct config config = {0};
    struct node node = {&config,        .home = -1,   .dir = -1, .sandboxes_dir = -1,
                        .pool_dir = -1, .catalog = -1};
    auto_free char *request = text_format("{\"call\":\"%s\",\"version\":1,%s}", name, members);
    auto_call struct call call = {0};
    struct error err = {0};
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    auto_fd int caller = ends[0], callee = ends[1];
    assert_int_equal(channel_send(caller, FRAME_JSON, bytes_of_text(request), 1000, &err), 0);
    assert_int_equal(call_take(callee, &call, &err), 0);
    dispatch_call(&node, &call);
    assert_true(channel_await_reply(caller, NULL, NO_MESSAGE, 1000, &err) < 0);
    return err;
}

#define CREATE(members) {"sandbox.create", "\"sandbox\":\"" ID "\",\"template\":\"base\"," members}
#define ADD(members) {"template.add", "\"template\":{\"name\":\"t\",\"tag\":\"t\"," members "}"}
#define OPEN(members) {"bench.open", "\"project\":\"default\"," members}
#define IMAGE "\"image\":\"" HEX "\","
#define IMAGES "\"images\":{\"image\":\"" HEX "\"},"
#define VOLUME "{\"volume\":\"" ID "\"}"
#define THRICE(text) text "," text "," text

static void a_value_of_the_wrong_type_or_size_is_refused(void **state)
{
    static const char *const requests[][2] = {
        CREATE("\"project\":7"),
        CREATE("\"hostname\":\"\""),
        CREATE("\"hostname\":\"" HEX HEX HEX HEX "\""),
        CREATE("\"env\":[]"),
        CREATE("\"rules\":{}"),
        CREATE("\"secrets\":{}"),
        CREATE("\"volumes\":{}"),
        CREATE("\"volumes\":[" THRICE(THRICE(VOLUME)) "]"),
        CREATE("\"volumes\":[{\"volume\":\"../x\"}]"),
        CREATE("\"snapshot\":\"../x\""),
        CREATE("\"vcpus\":0"),
        CREATE("\"vcpus\":65"),
        CREATE("\"memory_mib\":63"),
        CREATE("\"memory_mib\":524289"),
        CREATE("\"disk_mib\":0"),
        CREATE("\"disk_mib\":131073"),
        ADD("\"env\":{}"),
        ADD("\"image\":\"../secret.key\""),
        ADD(IMAGE "\"under\":\"../secret.key\""),
        ADD(IMAGE "\"env\":[]"),
        ADD(IMAGE "\"user\":0"),
        ADD(IMAGE "\"workdir\":0"),
        ADD(IMAGE "\"aliases\":{}"),
        ADD(IMAGE "\"layers\":{}"),
        ADD(IMAGE "\"start\":[]"),
        ADD(IMAGE "\"start\":{\"argv\":\"a\"}"),
        ADD(IMAGE "\"start\":{\"ready\":\"a\"}"),
        ADD(IMAGE "\"start\":{\"timeout_ms\":-1}"),
        ADD(IMAGE "\"start\":{\"timeout_ms\":1800001}"),
        ADD(IMAGE "\"resources\":{\"vcpus\":65}"),
        OPEN("\"images\":{}"),
        OPEN("\"images\":{" IMAGE "\"under\":\"../secret.key\"}"),
        OPEN(IMAGES "\"resources\":{\"memory_mib\":-1}"),
        OPEN(IMAGES "\"rules\":{}"),
        OPEN(IMAGES "\"secrets\":{}"),
        OPEN(IMAGES "\"step\":\"../x\""),
        {"template.pack", "\"layers\":{}"},
        {"sandbox.set_policy", "\"sandbox\":\"" ID "\",\"rules\":{}"},
        {"sandbox.wake", "\"sandbox\":\"" ID "\",\"secrets\":{}"},
        {"sandbox.delete", "\"sandbox\":\"\""},
        {"snapshot.delete", "\"snapshot\":\"..\""},
        {"volume.delete", "\"size_mib\":32"},
        {"file.stat", "\"sandbox\":\"../pool\""},
    };

    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct error err = refusal_of(requests[i][0], requests[i][1]);

        if (!error_is(&err, REASON_BAD_VALUE))
            fail_msg("%s with %s: %s", requests[i][0], requests[i][1], err.text);
    }
}

static void no_call_takes_a_project_that_could_be_a_path(void **state)
{
    for (enum call_id id = CALL_UNKNOWN; id < CALL_COUNT; id++) {
        struct error err = refusal_of(call_name(id), "\"project\":\"../x\"");

        assert_string_equal(err.reason, REASON_BAD_VALUE);
        assert_non_null(strstr(err.text, "project"));
    }
}

static void the_node_forwards_no_call_that_drives_a_vm(void **state)
{
    for (enum call_id id = CALL_UNKNOWN; id < CALL_COUNT; id++) {
        if (!call_has(id, TO_NODE) && !call_has(id, TO_KEEPER))
            assert_int_equal(refusal_of(call_name(id), "\"sandbox\":\"" ID "\"").code, ENOSYS);
    }
}

#define IN_A_HOME(test) cmocka_unit_test_setup_teardown(test, make_home, remove_home)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_boot_snapshot_keeps_the_key_that_the_release_gave_it),
        cmocka_unit_test(a_key_covers_each_member_as_it_was_stored),
        IN_A_HOME(the_collector_spares_all_that_any_document_names),
        IN_A_HOME(a_document_that_does_not_decode_makes_the_collector_keep_everything),
        IN_A_HOME(a_boot_snapshot_stays_while_a_new_sandbox_could_use_it),
        IN_A_HOME(a_backup_takes_from_the_logs_only_what_a_log_can_hold),
        cmocka_unit_test(the_node_serves_exactly_the_calls_that_are_marked_as_its_own),
        cmocka_unit_test(a_value_of_the_wrong_type_or_size_is_refused),
        cmocka_unit_test(no_call_takes_a_project_that_could_be_a_path),
        cmocka_unit_test(the_node_forwards_no_call_that_drives_a_vm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The JSON forms of this folder's calls, for callers that are not converted yet. */
#include "lib/vmm/cpu.h"
#include "lib/vmm/engine_files.h"
#include "lib/vmm/firecracker_engine.h"
#include "lib/vmm/protections.h"
#include "lib/vmm/vmm.h"
#include "protocol/codec/schema.h"

#define GIVE(type, call)                                                                           \
    struct type value = {0};                                                                       \
    if ((call) < 0)                                                                                \
        return error_pass(err);                                                                    \
    *ret = message_to_json(type##_message(&value));                                                \
    return 0
#define TAKE(type, name, from)                                                                     \
    struct type name = {0};                                                                        \
    auto_arena struct arena arena = {0};                                                           \
    if (message_from_json(from, &arena, type##_target(&name), err) < 0)                            \
    return error_pass(err)

int vmm_choose_engine(int node_dir, const struct engine_wish *wish, json_t **ret, struct error *err)
{
    GIVE(vmm_build, vmm_choose_build(node_dir, wish, &value, err));
}
int firecracker_examine(int node_dir, const char *program, bool allow_unfiltered, json_t **ret,
                        struct error *err)
{
    GIVE(firecracker_binary,
         firecracker_examine_typed(node_dir, program, allow_unfiltered, &value, err));
}
int firecracker_find_on_path(int node_dir, bool allow_unfiltered, json_t **ret, struct error *err)
{
    GIVE(firecracker_binary,
         firecracker_find_on_path_typed(node_dir, allow_unfiltered, &value, err));
}
int firecracker_find(int node_dir, bool allow_unfiltered, json_t **ret, struct error *err)
{
    GIVE(firecracker_binary, firecracker_find_typed(node_dir, allow_unfiltered, &value, err));
}
int firecracker_engine_of(const json_t *build, json_t **ret, struct error *err)
{
    TAKE(firecracker_binary, binary, build);
    GIVE(vmm_build, firecracker_build_of(&binary, &value, err));
}
int firecracker_engine(int node_dir, bool allow_unfiltered, json_t **ret, struct error *err)
{
    GIVE(vmm_build, firecracker_choose_build(node_dir, allow_unfiltered, &value, err));
}
int firecracker_accept(int node_dir, const json_t *build, struct error *err)
{
    TAKE(firecracker_binary, binary, build);
    return firecracker_accept_typed(node_dir, &binary, err);
}
int firecracker_set_aside(int node_dir, const json_t *build, const char *why, struct error *err)
{
    return firecracker_set_aside_typed(node_dir, json_get_text(build, "files", ""), why, err);
}
int firecracker_forget_failure(int node_dir, const json_t *build, struct error *err)
{
    return firecracker_forget_failure_typed(node_dir, json_get_text(build, "files", ""), err);
}
int cpu_fit_to_host(json_t *engine, struct error *err)
{
    TAKE(vmm_build, build, engine);
    if (cpu_fit_to_host_typed(&build, err) < 0)
        return error_pass(err);
    return json_object_update_new(engine, message_to_json(vmm_build_message(&build)));
}
int engine_files_add_libraries(json_t *content, const char *program, struct error *err)
{
    auto_arena struct arena arena = {0};
    struct text_map map = {0};
    if (engine_files_add_libraries_typed(&arena, &map, program, err) < 0)
        return error_pass(err);
    return json_object_update_new(content, message_to_json(text_map_message(&map)));
}
json_t *vmm_protections(void)
{
    auto_arena struct arena arena = {0};
    struct protection_list list = vmm_try_protections(&arena);
    json_t *all = json_array();
    FOR_EACH (each, list)
        json_array_append_new(all, message_to_json(protection_message(each)));
    return all;
}
json_t *vmm_host(const json_t *engine)
{
    return json_pack("{ss ss ss sI}", "vmm", json_get_text(engine, "vmm", ""), "accel",
                     json_get_text(engine, "accel", ""), "cpu",
                     json_get_text(engine, "host_cpu", json_get_text(engine, "cpu", "")), "devices",
                     (json_int_t)json_get_integer(engine, "devices", 0));
}

json_t *vmm_host_class(const json_t *engine)
{
    auto_json json_t *host = vmm_host(engine);
    const char *features = json_get_text(engine, "cpu_features", "");

    return json_sprintf("%s/%s/%d/%s%s%s", json_get_text(host, "vmm", ""),
                        json_get_text(host, "accel", ""), (int)json_get_integer(host, "devices", 0),
                        json_get_text(host, "cpu", ""), *features ? "/" : "", features);
}

#include "protocol/vmm/vmm_build.h"

#include "protocol/codec/schema.h"

static int check_files(const char *files, struct error *err)
{
    if (strchr(files, '/') || files[0] == '.')
        return error_refuse(err, EINVAL, REASON_BAD_VALUE, "files is not the name of a folder");
    return 0;
}

static int check_build(void *value, struct arena *arena, struct error *err)
{
    return check_files(((struct vmm_build *)value)->files, err);
}

SCHEMA(vmm_build,
       FIELDS(FIELD(files, OPTIONAL), FIELD(version, OPTIONAL), FIELD(vmm, OPTIONAL),
              FIELD(machine, OPTIONAL), FIELD(accel, OPTIONAL), FIELD(devices, OPTIONAL),
              FIELD(cpu, OPTIONAL), FIELD(host_cpu, OPTIONAL), FIELD(cpu_features, OPTIONAL)),
       .check = check_build);

SCHEMA(vmm_host, FIELDS(FIELD(vmm), FIELD(accel), FIELD(cpu), FIELD(devices)));

struct vmm_host vmm_build_host(const struct vmm_build *build)
{
    return (struct vmm_host){build->vmm, build->accel,
                             *build->host_cpu ? build->host_cpu : build->cpu, build->devices};
}

const char *vmm_build_host_class(const struct vmm_build *build, struct arena *arena)
{
    struct vmm_host host = vmm_build_host(build);

    return arena_format(arena, "%s/%s/%d/%s%s%s", host.vmm, host.accel, (int)host.devices, host.cpu,
                        *build->cpu_features ? "/" : "", build->cpu_features);
}

static int check_binary(void *value, struct arena *arena, struct error *err)
{
    return check_files(((struct firecracker_binary *)value)->files, err);
}

SCHEMA(firecracker_binary,
       FIELDS(FIELD(files, REQUIRED), FIELD(version), FIELD(format), FIELD(filtered),
              FIELD(on_path, OPTIONAL)),
       .format = FIRECRACKER_BINARY_FORMAT, .check = check_binary);

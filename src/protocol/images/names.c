#include "protocol/images/names.h"

#include "protocol/reasons.h"

int catalog_check_name(const char *kind, const char *name, struct error *err)
{
    size_t length =
        strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");

    if (!length || length > CATALOG_NAME_LIMIT || name[0] == '.' || name[length])
        return error_refuse(err, EINVAL, REASON_BAD_VALUE,
                            "%s must be 1 to %d letters, digits and ._- with no dot in front", kind,
                            CATALOG_NAME_LIMIT);
    return 0;
}

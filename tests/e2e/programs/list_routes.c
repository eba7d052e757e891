/* Prints the method and the pattern of every route that the server has. */
#include <stdio.h>

#include "server/api/router.h"

int main(void)
{
    for (const struct dialect *const *dialect = api_dialects; *dialect; dialect++)
        for (const struct route *route = (*dialect)->routes; route->method; route++)
            printf("%s %s\n", route->method, route->pattern);
    return 0;
}

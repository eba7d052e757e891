/* Prints the method and the pattern of every route that the server has. */
#include <stdio.h>

#include "server/api/router.h"

int main(void)
{
    for (const struct dialect *const *dialect = api_dialects; *dialect; dialect++)
        FOR_EACH_ROUTE (route, *dialect)
            printf("%s %s\n", route->method, route->pattern);
    return 0;
}

#include <stdio.h>

int main(void)
{
    return puts("berth " BERTH_VERSION) < 0;
}

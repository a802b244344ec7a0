#include <stdio.h>

#include "triangle.h"

int main(void) {
    if (hypotenuse(3, 4) != 5) {
        return 1;
    }
    puts("triangle passed");
    return 0;
}

#include "triangle.h"

#include <math.h>

double hypotenuse(double a, double b) { return sqrt(a * a + b * b); }

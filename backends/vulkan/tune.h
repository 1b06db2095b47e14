#include <stdlib.h>
#define TUNE(name, value) (getenv("VKT_" name) ? atoi(getenv("VKT_" name)) : (int)(value))

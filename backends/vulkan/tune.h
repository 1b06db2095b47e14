#define TUNE(name, value) (value)

# Plain C, which a program links only through a driver.
LIBRARY_SOURCES += $(wildcard backends/gpu/*.c)

test: build/triangle_test
	build/triangle_test

build/triangle_test: triangle_test.c triangle.c triangle.h
	mkdir -p build
	$(CC) -Wall -o $@ triangle_test.c triangle.c -lm

.PHONY: test

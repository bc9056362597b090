// A step for a root that has no libc. It prints its arguments and its HOME, and exits with their count.

#include <cstdio>
#include <cstdlib>

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) std::printf("[%s]", argv[i]);
  std::printf(" in %s", secure_getenv("HOME"));
  return argc - 1;
}

// A host tool: the build compiles it, then runs it to write the source of each elementwise kernel.

#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: op_gen NAME EXPRESSION_OF_X\n", stderr);
    return 2;
  }
  std::printf(R"(#include <cmath>
#include "tensorflow/core/framework/op_registry.h"
static void Kernel(const float* input, float* output, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const float x = input[i];
    output[i] = %s;
  }
}
static const minitf::UnaryOp registered("%s", Kernel);
)",
              argv[2], argv[1]);
  return 0;
}

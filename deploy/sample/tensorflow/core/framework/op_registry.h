// Every kernel includes this, so it leaves out the standard library's containers, which are slow to compile.
#pragma once

#include <cstddef>

namespace minitf {

// An elementwise operation. Each generated kernel adds its own to the list at load time.
struct UnaryOp {
  using Kernel = void (*)(const float* input, float* output, std::size_t count);

  UnaryOp(const char* name, Kernel kernel);

  const char* name;
  Kernel kernel;
  const UnaryOp* next;
};

const UnaryOp* FirstUnaryOp();

// Returns null if there is none of that name.
const UnaryOp* FindUnaryOp(const char* name);

}  // namespace minitf

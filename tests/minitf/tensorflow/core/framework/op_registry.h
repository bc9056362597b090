#pragma once

#include <cstddef>
#include <map>
#include <string>

namespace minitf {

using UnaryKernel = void (*)(const float* input, float* output, std::size_t count);

// Every elementwise operation linked in, by name. Each generated kernel adds itself at load time.
std::map<std::string, UnaryKernel>& UnaryOps();

}  // namespace minitf

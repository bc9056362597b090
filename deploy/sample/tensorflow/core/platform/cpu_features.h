#pragma once

namespace minitf {

// The instruction sets that the compiler was allowed, each followed by a space.
const char* CompiledCpuFeatures();

}  // namespace minitf

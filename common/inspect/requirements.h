// Works out from a wheel's contents what it requires of a machine. These are pure functions.
#pragma once

#include <string>
#include <vector>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/inspection.pb.h"

namespace wheelfarm {

// Above this fraction of AVX instructions, a library was compiled for AVX. Below it, they are chosen at run time.
inline constexpr double kCompiledForAvx = 0.5;

// Returns the largest binary that is not NVIDIA's, whose instructions show how the wheel was compiled, or null.
const v1::Binary* MainBinary(const v1::Inspection& inspection);

// Fills in everything but the Python version. `claimed_cuda` is the CUDA version that the wheel declares, if any.
v1::Requirements RequirementsOf(const v1::Inspection& inspection, const std::string& claimed_cuda,
                                const Catalog& catalog);

// What a TensorFlow wheel declares about the CUDA that it was built with.
struct CudaBuildInfo {
  // Takes the contents of the wheel's build_info.py, cuda_config.h and METADATA. Each is empty if there is no such
  // file.
  static CudaBuildInfo Read(const std::string& build_info, const std::string& cuda_config, const std::string& metadata);

  // These have the meanings of `cuda`, `cudnn` and `opened_libraries` in v1::Requirements.
  std::string cuda;
  std::string cudnn;
  std::vector<std::string> libraries;
};

}  // namespace wheelfarm

// What a TensorFlow wheel declares about the CUDA that it was built with.
#pragma once

#include <string>
#include <vector>

namespace wheelfarm {

struct CudaClaims {
  // Takes the contents of the wheel's build_info.py, cuda_config.h and METADATA. Each is empty if there is no such
  // file.
  static CudaClaims Read(const std::string& build_info, const std::string& cuda_config, const std::string& metadata);

  // These have the meanings of `cuda`, `cudnn` and `opened_libraries` in v1::Requirements.
  std::string cuda;
  std::string cudnn;
  std::vector<std::string> libraries;
};

}  // namespace wheelfarm

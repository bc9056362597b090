#include "common/spec/cuda_runtime.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

namespace wheelfarm {

v1::CudaRuntime CudaRuntimeFor(const Catalog& catalog, const std::string& cuda, const std::string& cudnn) {
  v1::CudaRuntime runtime;
  const auto found = catalog.toolkits.find(cuda);
  if (found == catalog.toolkits.end()) return runtime;
  const Toolkit& toolkit = found->second;
  runtime.mutable_libraries()->Assign(toolkit.libraries.begin(), toolkit.libraries.end());
  runtime.mutable_packages()->Assign(toolkit.packages.begin(), toolkit.packages.end());
  if (cudnn.empty()) return runtime;

  runtime.add_libraries("libcudnn.so." + VersionPrefix(cudnn, 1));
  const auto fitting = absl::c_find_if(toolkit.cudnn_packages, [&](const std::string& version) {
    return VersionMatches(version, VersionPrefix(cudnn, 1)) && VersionAtLeast(version, VersionPrefix(cudnn, 2));
  });
  if (fitting == toolkit.cudnn_packages.end() || toolkit.packages.empty()) {
    runtime.clear_packages();
  } else {
    runtime.add_packages(absl::StrCat("nvidia-cudnn-cu", VersionPrefix(cuda, 1), "==", *fitting));
  }
  return runtime;
}

std::string CudnnVersionOf(int number) {
  const int per_major = number >= 90000 ? 10000 : 1000;
  return absl::StrCat(number / per_major, ".", number % per_major / 100);
}

bool AcceptsCudnn(const std::string& built_with, const std::string& loaded) {
  return built_with.empty() ||
         (VersionMatches(loaded, VersionPrefix(built_with, 1)) && VersionAtLeast(loaded, VersionPrefix(built_with, 2)));
}

std::string FormatCudaRuntime(const v1::Spec& spec) {
  const v1::CudaRuntime& runtime = spec.cuda_runtime();
  if (runtime.packages().empty()) {
    const std::string cudnn =
        absl::StrCat(" and cuDNN ", spec.cudnn(), " or a later ", VersionPrefix(spec.cudnn(), 1), ".x");
    return absl::StrCat("pip cannot bring its CUDA, so to use a GPU the machine must have CUDA ", spec.cuda(),
                        spec.cudnn().empty() ? "" : cudnn, ": ", absl::StrJoin(runtime.libraries(), ", "));
  }
  std::string toolkit;
  std::string cudnn;
  for (const std::string& package : runtime.packages()) {
    RE2::PartialMatch(package, R"(^nvidia-cuda-runtime[\w-]*==(\d+\.\d+))", &toolkit);
    RE2::PartialMatch(package, R"(^nvidia-cudnn[\w-]*==(\d+\.\d+))", &cudnn);
  }
  return absl::StrCat("its pip line brings NVIDIA's packages of CUDA ", toolkit, cudnn.empty() ? "" : " and cuDNN ",
                      cudnn, ", so the machine needs only the driver",
                      absl::c_linear_search(spec.features(), "tensorrt") ? " and TensorRT" : "");
}

}  // namespace wheelfarm

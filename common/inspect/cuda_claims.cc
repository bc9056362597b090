#include "common/inspect/cuda_claims.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/catalog/version.h"

namespace wheelfarm {
namespace {

std::string Defined(const std::string& header, absl::string_view name) {
  std::string version;
  RE2::PartialMatch(header, RE2(absl::StrCat("#define TF_", name, R"re(_VERSION "([\d.]{1,12})")re"), RE2::Latin1),
                    &version);
  return version;
}

}  // namespace

CudaClaims CudaClaims::Read(const std::string& build_info, const std::string& cuda_config,
                            const std::string& metadata) {
  // From 2.3 the version is in a dictionary, and from 1.13 it is in a variable.
  static const RE2 kCuda(R"(cuda_version(?:_number)?['"]?\s*[:,=]\s*['"](\d{1,2}\.\d))", RE2::Latin1);
  static const RE2 kCudnnPackage(R"((?m)^Requires-Dist: nvidia-cudnn[^;\n]*[=>]= ?(\d{1,2}\.\d{1,2}))", RE2::Latin1);
  CudaClaims claims;
  const std::string toolkit = Defined(cuda_config, "CUDA");
  if (!RE2::PartialMatch(build_info, kCuda, &claims.cuda) && toolkit.find('.') != std::string::npos)
    claims.cuda = VersionPrefix(toolkit, 2);

  // Each library got a version of its own with CUDA 11, and all but the runtime shared one in CUDA 10.
  for (const std::string name : {"CUBLAS", "CUDART", "CUDNN", "CUFFT", "CURAND", "CUSOLVER", "CUSPARSE"}) {
    std::string version = Defined(cuda_config, name);
    if (version.empty() && name != "CUDNN") version = Defined(cuda_config, name == "CUDART" ? "CUDA" : "CUDA_LIB");
    if (!version.empty()) claims.libraries.push_back(absl::StrCat("lib", absl::AsciiStrToLower(name), ".so.", version));
  }

  // The header has only the major version. The wheel's own extra asks for the one that it was built with.
  claims.cudnn = VersionPrefix(Defined(cuda_config, "CUDNN"), 2);
  if (std::string asked; RE2::PartialMatch(metadata, kCudnnPackage, &asked) && VersionMatches(asked, claims.cudnn))
    claims.cudnn = asked;
  return claims;
}

}  // namespace wheelfarm

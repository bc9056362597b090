#include "common/request/request.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>

#include "common/base/status.h"
#include "common/request/fields.h"

namespace wheelfarm {
namespace {

// This is enough for the profiles of a hundred machines.
constexpr std::size_t kMaxRequestBytes = 64 << 10;
constexpr std::size_t kMaxFieldBytes = 1000;
constexpr int kMaxItems = 100;

absl::Status CheckSize(const v1::Request& request) {
  if (request.ByteSizeLong() > kMaxRequestBytes) {
    return absl::InvalidArgumentError("the request is over the limit of 64 KiB; shorten it");
  }
  if (request.caps().size() > kMaxFieldBytes || request.isa().size() > kMaxFieldBytes) {
    return absl::InvalidArgumentError("--caps or --isa is over the limit of 1,000 bytes; shorten it");
  }
  if (std::max({request.config_size(), request.feature_size(), request.bazel_flag_size(), request.patch_size(),
                request.toolchain_patch_size(), request.pip_size(), request.machines_size(),
                request.machine_names_size()}) > kMaxItems) {
    return absl::InvalidArgumentError("a flag is given more than the limit of 100 times; give fewer");
  }
  return absl::OkStatus();
}

absl::Status DecideWantsGpu(const Catalog& catalog, ParsedRequest& parsed) {
  const auto is_requested = [&](const FeatureSwitch& feature) {
    const auto requested = parsed.features.find(feature.name);
    return feature.gpu && requested != parsed.features.end() && requested->second;
  };
  const bool has_gpu_parts =
      !parsed.caps.empty() || !parsed.cudnn.empty() || absl::c_any_of(catalog.features, is_requested);
  parsed.wants_gpu = parsed.cuda ? !parsed.cuda->empty() : has_gpu_parts || !parsed.targets.caps.empty();
  if (parsed.wants_gpu || !has_gpu_parts) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "--cuda none asks for no GPU code, and --caps, --cudnn, --nccl or a --feature asks for some; leave one of them "
      "out");
}

}  // namespace

std::vector<std::string> ParsedRequest::AllIsa(const Catalog& catalog) const {
  std::vector<std::string> features = isa.value_or(std::vector<std::string>());
  features.insert(features.end(), optional_isa.begin(), optional_isa.end());
  return catalog.WithImpliedFeatures(std::move(features));
}

std::vector<std::string> ParsedRequest::ReleasesInRange(const Catalog& catalog) const {
  std::vector<std::string> releases;
  const Project* found = catalog.FindProject(project);
  if (found == nullptr) return releases;
  for (const Release& release : found->releases) {
    if (!tf_range || tf_range->Contains(release.latest)) releases.insert(releases.begin(), release.latest);
  }
  return releases;
}

absl::StatusOr<ParsedRequest> ParseRequest(const v1::Request& request, const Catalog& catalog) {
  RETURN_IF_ERROR(CheckSize(request));
  ParsedRequest parsed;
  RETURN_IF_ERROR(ParseVersions(request, parsed));
  RETURN_IF_ERROR(ParseCaps(request, catalog, parsed));
  RETURN_IF_ERROR(ParseIsa(request, catalog, parsed));
  RETURN_IF_ERROR(ParseSwitches(request, catalog, parsed));
  RETURN_IF_ERROR(ParseSource(request, catalog, parsed));
  RETURN_IF_ERROR(ParseMachines(request, catalog, parsed));
  RETURN_IF_ERROR(DecideWantsGpu(catalog, parsed));
  parsed.toolchain = std::string(absl::StripAsciiWhitespace(request.toolchain()));
  if (!parsed.toolchain.empty() && !IsValidName(parsed.toolchain)) {
    return MalformedFlagError("toolchain", parsed.toolchain, "a name that 'wheelfarm workers' lists");
  }
  return parsed;
}

}  // namespace wheelfarm

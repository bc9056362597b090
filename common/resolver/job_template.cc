#include "common/resolver/job_template.h"

#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/inspect/gpu_coverage.h"
#include "common/request/fields.h"
#include "common/resolver/make_spec.h"
#include "common/resolver/search.h"
#include "common/resolver/supply.h"
#include "common/spec/identity.h"
#include "common/spec/label.h"

namespace wheelfarm {
namespace {

// This is an estimate for installing real TensorFlow with its CUDA packages, and importing it under qemu or on a GPU.
constexpr int64_t kCheckMemoryMb = 3000;
constexpr int64_t kCheckDiskMb = 15000;

void AddGpuSupport(const v1::Requirements& found, v1::Spec& spec) {
  if (found.gpu_code().empty()) return;
  spec.set_cuda(found.cuda());
  for (const std::string& capability : CapabilitiesOf(found.gpu_code())) spec.add_caps(capability);
  if (spec.cuda().empty() || (!found.links_driver() && found.cuda_libraries().empty())) return;
  // The wheel does not even load without the toolkit.
  spec.mutable_recipe()->set_libcuda_stub(true);
  for (const std::string& name : found.cuda_libraries())
    RE2::FullMatch(name, R"(libcudnn\.so\.(\d+))", spec.mutable_cudnn());
}

}  // namespace

JobTemplate JobTemplate::For(v1::Spec spec, v1::Needs needs, const Catalog& catalog) {
  std::string id = SpecId(spec);
  std::string variant = VariantLabel(spec, catalog);
  return {std::move(spec), std::move(id), std::move(variant), std::move(needs), std::nullopt};
}

void JobTemplate::SetRequest(const v1::Request& original, const Catalog& catalog) {
  request = original;
  ParsedRequest parsed;
  if (!ParseCaps(original, catalog, parsed).ok()) return;
  for (const Capability& capability : parsed.caps) {
    if (capability.ptx) requested_ptx.push_back(capability.number);
  }
}

absl::Status CheckImportable(const WheelInfo& wheel, const Catalog& catalog) {
  if (catalog.ProjectOfPackage(wheel.package) == nullptr) {
    return absl::FailedPreconditionError(absl::StrCat("this is a wheel of ", Quoted(wheel.package),
                                                      ", which the catalog does not list; name a TensorFlow wheel"));
  }
  if (wheel.Python().empty() || !wheel.IsForLinuxX86()) {
    return absl::FailedPreconditionError(
        absl::StrCat("this wheel is for ", wheel.Tag(), "; name one for a single CPython version on Linux x86-64"));
  }
  return absl::OkStatus();
}

absl::StatusOr<JobTemplate> JobTemplate::ForImport(const WheelInfo& wheel, const v1::Requirements& found,
                                                   absl::string_view sha256, const ParsedRequest& request,
                                                   const Catalog& catalog) {
  RETURN_IF_ERROR(CheckImportable(wheel, catalog));
  const Project& project = *catalog.ProjectOfPackage(wheel.package);
  v1::Spec spec;
  spec.set_package(wheel.package);
  spec.set_module(project.module);
  spec.set_version(wheel.PublicVersion());
  spec.mutable_source()->set_wheel_sha256(std::string(sha256));
  spec.set_python(wheel.Python());
  spec.set_toolchain(request.toolchain);
  if (const RootDefinition* root = catalog.FindRoot(request.toolchain))
    spec.set_toolchain_definition(DefinitionDigest(*root));
  for (const std::string& feature : request.AllIsa(catalog)) spec.add_isa(feature);
  if (!request.isa) *spec.mutable_isa() = found.isa();
  AddGpuSupport(found, spec);
  const bool is_newer = VersionAtLeast(spec.version(), project.releases.back().latest);
  if (const Release* release = is_newer ? &project.releases.back() : project.FindRelease(spec.version())) {
    const ReleaseRules rules(catalog, project, *release, spec.version());
    Choices choices{.cuda = spec.cuda(), .isa = {spec.isa().begin(), spec.isa().end()}, .python = spec.python()};
    for (const std::string& name : spec.caps()) choices.caps.push_back(Capability::Parse(name).value_or(Capability()));
    choices.cudnn = CudnnForImport(rules, choices, found.cudnn());
    AddInstallation(rules, request, choices, spec);
  }
  v1::Needs needs = NeedsForChecks(project.needs, {});
  ASSIGN_OR_RETURN(*needs.mutable_supply(), MakeImportSupply(catalog, spec));
  return For(std::move(spec), std::move(needs), catalog);
}

v1::Needs NeedsForChecks(v1::Needs needs, const v1::KeptWheel& wheel) {
  needs.set_only_checks(true);
  needs.set_memory_mb(std::min(needs.memory_mb(), kCheckMemoryMb));
  needs.set_disk_mb(std::min(needs.disk_mb(), kCheckDiskMb));
  needs.set_most_cores(2);
  needs.set_glibc_versions(wheel.glibc().empty() ? "" : ">=" + VersionPrefix(wheel.glibc(), 2));
  auto& layers = *needs.mutable_supply()->mutable_layers();
  layers.erase(
      std::remove_if(layers.begin(), layers.end(), [](const v1::Layer& layer) { return layer.part() == "bazel"; }),
      layers.end());
  return needs;
}

}  // namespace wheelfarm

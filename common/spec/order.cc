#include "common/spec/order.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/identity.h"
#include "common/spec/solver/make_spec.h"
#include "common/spec/solver/supply.h"

namespace wheelfarm {
namespace {

// Installing and importing real TensorFlow needs this much.
constexpr int64_t kImportMemoryMb = 1500;
constexpr int64_t kImportDiskMb = 10000;

}  // namespace

Order Order::For(v1::Spec spec, v1::Needs needs, const Catalog& catalog) {
  std::string id = SpecId(spec);
  std::string variant = VariantLabel(spec, catalog);
  return {std::move(spec), std::move(id), std::move(variant), std::move(needs), std::nullopt};
}

absl::StatusOr<Order> Order::ForImport(const WheelInfo& wheel, absl::string_view sha256, const ParsedRequest& request,
                                       const Catalog& catalog) {
  const Project* project = catalog.ProjectOfPackage(wheel.package);
  if (project == nullptr) {
    return absl::FailedPreconditionError(absl::StrCat("this is a wheel of ", Quoted(wheel.package),
                                                      ", which the catalog does not list; import a TensorFlow wheel"));
  }
  if (wheel.Python().empty() || !wheel.IsForLinuxX86()) {
    return absl::FailedPreconditionError(
        absl::StrCat("this wheel is for ", wheel.Tag(), "; import one for a single CPython version on Linux x86-64"));
  }
  v1::Spec spec;
  spec.set_package(wheel.package);
  spec.set_module(project->module);
  spec.set_version(wheel.PublicVersion());
  spec.mutable_source()->set_wheel_sha256(std::string(sha256));
  spec.set_python(wheel.Python());
  spec.set_toolchain(request.toolchain);
  if (const RootDefinition* root = catalog.FindRoot(request.toolchain))
    spec.set_toolchain_definition(DefinitionDigest(*root));
  for (const std::string& feature : request.AllIsa(catalog)) spec.add_isa(feature);
  if (const Release* release = project->FindRelease(spec.version())) {
    const Basis basis(catalog, *project, *release, spec.version());
    for (const std::string& limit : PipConstraints(basis, request, {.python = spec.python()}))
      spec.add_pip_constraints(limit);
  }
  v1::Needs needs;
  needs.set_memory_mb(std::min(project->needs.memory_mb(), kImportMemoryMb));
  needs.set_disk_mb(std::min(project->needs.disk_mb(), kImportDiskMb));
  needs.set_most_cores(2);
  *needs.mutable_hosts() = project->needs.hosts();
  ASSIGN_OR_RETURN(*needs.mutable_supply(), MakeImportSupply(catalog, spec));
  return For(std::move(spec), std::move(needs), catalog);
}

}  // namespace wheelfarm

#include "common/spec/resolve.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/identity.h"
#include "common/spec/version.h"

namespace wheelfarm {
namespace {

using Conflicts = std::vector<std::string>;

// Installing and importing real TensorFlow needs this much.
constexpr int64_t kImportMemoryMb = 1500;
constexpr int64_t kImportDiskMb = 10000;

std::string DottedCaps(const std::vector<int>& numbers) {
  return absl::StrJoin(numbers, ", ", [](std::string* out, int number) { *out += Capability{number}.Dotted(); });
}

absl::StatusOr<const Release*> ChooseRelease(const Project& project, const std::string& asked) {
  const Release* release = project.FindRelease(asked);
  if (release == nullptr) {
    const auto series = [](std::string* out, const Release& known) { *out += VersionPrefix(known.latest, 2); };
    return absl::FailedPreconditionError(absl::StrCat("the catalog has no ", project.package, " ", asked,
                                                      "; give --tf one of ",
                                                      absl::StrJoin(project.releases, ", ", series)));
  }
  if (CompareVersions(asked, release->latest) > 0) {
    return absl::FailedPreconditionError(absl::StrCat("the catalog has no ", project.package, " ", asked,
                                                      "; the last of that series is --tf ", release->latest));
  }
  return release;
}

v1::Recipe RecipeFor(const Catalog& catalog, const Project& project, const std::string& version) {
  v1::Recipe recipe;
  for (const Era& era : catalog.eras) {
    const bool begun = era.from.empty() || VersionAtLeast(version, era.from);
    const bool over = !era.until.empty() && VersionAtLeast(version, era.until);
    if (begun && !over) recipe.MergeFrom(era.recipe);
  }
  for (const std::string& variable : project.environment) {
    recipe.add_environment(absl::StrReplaceAll(variable, {{"{version}", version}}));
  }
  return recipe;
}

void ChoosePrograms(const ParsedRequest& request, const Release& release, v1::Spec& spec, Conflicts& conflicts) {
  const std::string name = absl::StrCat(spec.package(), " ", spec.version());
  spec.set_python(request.python.empty() ? release.default_python : request.python);
  if (!absl::c_linear_search(release.pythons, spec.python())) {
    conflicts.push_back(absl::StrCat(name, " does not support Python ", spec.python(), "; give --python one of ",
                                     absl::StrJoin(release.pythons, ", ")));
  }
  const bool pinned = release.oldest_bazel == release.newest_bazel;
  const bool means_default = request.bazel.empty() || (pinned && VersionMatches(release.bazel, request.bazel));
  spec.set_bazel(means_default ? release.bazel : request.bazel);
  if (!VersionAtLeast(spec.bazel(), release.oldest_bazel) || !VersionAtLeast(release.newest_bazel, spec.bazel())) {
    conflicts.push_back(absl::StrCat(name, " does not build with Bazel ", spec.bazel(), "; give --bazel ",
                                     release.oldest_bazel, pinned ? "" : " to " + release.newest_bazel));
  }
  spec.set_compiler(request.compiler.empty() ? release.compiler : request.compiler);
  spec.set_compiler_version(request.compiler_version);
  spec.set_toolchain(request.toolchain);
}

void ChooseCaps(std::vector<Capability> caps, const CudaRelease& cuda, v1::Spec& spec, Conflicts& conflicts) {
  std::vector<int> unknown;
  for (const Capability& capability : caps) {
    if (!absl::c_linear_search(cuda.caps, capability.number)) unknown.push_back(capability.number);
  }
  if (!unknown.empty()) {
    conflicts.push_back(absl::StrCat("CUDA ", spec.cuda(), " cannot compile for compute capability ",
                                     DottedCaps(unknown), "; choose another --cuda, or --caps from ",
                                     DottedCaps(cuda.caps)));
  }
  caps.back().ptx = true;  // So that GPUs newer than all of these can still run the wheel.
  for (Capability& capability : caps) {
    capability.ptx |= !spec.recipe().named_caps();  // Those releases give PTX to every entry.
    spec.add_caps(capability.Named());
  }
}

void ChooseCuda(const ParsedRequest& request, const Catalog& catalog, const Release& release, Order& order,
                Conflicts& conflicts) {
  v1::Spec& spec = order.spec;
  spec.set_cuda(request.cuda.value_or(release.cuda));
  spec.set_cudnn(release.cudnn);
  const auto found = catalog.cuda.find(spec.cuda());
  if (found == catalog.cuda.end()) {
    conflicts.push_back(
        absl::StrCat("the catalog has no CUDA ", spec.cuda(), "; this release was tested with --cuda ", release.cuda));
    return;
  }
  const CudaRelease& cuda = found->second;
  ChooseCaps(request.caps, cuda, spec, conflicts);
  if (!release.hermetic_cudnn.empty()) {
    spec.mutable_recipe()->set_hermetic_cuda_version(cuda.hermetic);
    spec.mutable_recipe()->set_hermetic_cudnn_version(cuda.hermetic.empty() ? "" : release.hermetic_cudnn);
  }
  if (spec.compiler() != "gcc" || cuda.newest_gcc == 0) return;
  order.needs.set_newest_compiler(cuda.newest_gcc);
  if (!VersionAtLeast(std::to_string(cuda.newest_gcc), spec.compiler_version())) {
    conflicts.push_back(absl::StrCat("CUDA ", spec.cuda(), " does not accept gcc ", spec.compiler_version(),
                                     "; give --compiler gcc-", cuda.newest_gcc, " or older"));
  }
}

absl::Status CheckComplete(const ParsedRequest& request) {
  if (request.tf.empty() && !request.sample) {
    return absl::InvalidArgumentError("nothing to build; give --tf VERSION, or --sample");
  }
  if (!request.cuda) return absl::OkStatus();
  if (request.cuda->empty() && !request.caps.empty()) {
    return absl::InvalidArgumentError("--caps asks for GPU code and --cuda none for none; leave one of them out");
  }
  // No default can be right: configure's own is the builder's GPU, and every extra capability slows the build.
  if (!request.cuda->empty() && request.caps.empty()) {
    return absl::InvalidArgumentError(
        "a CUDA build needs the GPUs' compute capabilities; add, for example, --caps 7.5,8.6 "
        "('nvidia-smi --query-gpu=compute_cap --format=csv' prints a machine's)");
  }
  return absl::OkStatus();
}

Order Finished(Order order, const ParsedRequest& request, const Release* release, const Catalog& catalog) {
  for (const std::string& feature : request.isa.value_or(std::vector<std::string>())) order.spec.add_isa(feature);
  if (release != nullptr) {
    for (const std::string& constraint : release->pip_constraints) order.spec.add_pip_constraints(constraint);
  }
  order.spec_id = SpecId(order.spec);
  order.variant = VariantLabel(order.spec, catalog);
  return order;
}

}  // namespace

absl::StatusOr<Order> ResolveBuild(const ParsedRequest& request, const Catalog& catalog, TreeStorer store_tree) {
  RETURN_IF_ERROR(CheckComplete(request));
  const Project* project = catalog.ProjectToBuild(request.sample);
  if (project == nullptr) return absl::FailedPreconditionError("the catalog has no such project; restore its files");
  const std::string asked = request.tf.empty() ? project->default_release : request.tf;
  ASSIGN_OR_RETURN(const Release* release, ChooseRelease(*project, asked));

  Order order{.spec = {}, .spec_id = "", .variant = "", .needs = project->needs};
  v1::Spec& spec = order.spec;
  spec.set_package(project->package);
  spec.set_module(project->module);
  spec.set_version(VersionMatches(release->latest, asked) ? release->latest : asked);
  *spec.mutable_recipe() = RecipeFor(catalog, *project, spec.version());
  Conflicts conflicts;
  ChoosePrograms(request, *release, spec, conflicts);
  if (!request.caps.empty()) ChooseCuda(request, catalog, *release, order, conflicts);
  if (!conflicts.empty()) return absl::FailedPreconditionError(absl::StrJoin(conflicts, ". Also, "));

  if (project->tree.empty()) {
    spec.mutable_source()->mutable_git()->set_url(project->git);
    spec.mutable_source()->mutable_git()->set_tag("v" + spec.version());
  } else {
    ASSIGN_OR_RETURN(*spec.mutable_source()->mutable_tree_sha256(), store_tree(project->tree));
  }
  return Finished(std::move(order), request, release, catalog);
}

absl::StatusOr<Order> ResolveImport(const WheelInfo& wheel, absl::string_view sha256, const ParsedRequest& request,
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
  Order order;
  order.spec.set_package(wheel.package);
  order.spec.set_module(project->module);
  order.spec.set_version(wheel.PublicVersion());
  order.spec.mutable_source()->set_wheel_sha256(std::string(sha256));
  order.spec.set_python(wheel.Python());
  order.spec.set_toolchain(request.toolchain);
  order.needs.set_memory_mb(std::min(project->needs.memory_mb(), kImportMemoryMb));
  order.needs.set_disk_mb(std::min(project->needs.disk_mb(), kImportDiskMb));
  const Release* release = project->FindRelease(order.spec.version());
  return Finished(std::move(order), request, release, catalog);
}

}  // namespace wheelfarm

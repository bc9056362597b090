#include "common/resolver/make_spec.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "common/resolver/search.h"
#include "common/resolver/supply.h"
#include "common/spec/cuda_runtime.h"
#include "common/spec/identity.h"
#include "common/spec/label.h"
#include "common/spec/requirement.h"

namespace wheelfarm {
namespace {

using Texts = std::vector<std::string>;

constexpr const char* kFutureVersion = "99.0.0";
constexpr const char* kCudaExtra = "and-cuda";

template <typename Field>
void Assign(Field* field, const Texts& texts) {
  field->Assign(texts.begin(), texts.end());
}

std::vector<const Era*> ErasOf(const ReleaseRules& rules, const Choices& choices) {
  std::vector<const Era*> eras;
  for (const Era& era : rules.catalog.eras) {
    if (era.scope.AppliesTo(rules.project, rules.version) && choices.Meets(era.condition)) eras.push_back(&era);
  }
  return eras;
}

bool IsRequested(const ParsedRequest& request, const std::string& requirement) {
  return absl::c_any_of(request.pip,
                        [&](const std::string& own) { return RequirementName(own) == RequirementName(requirement); });
}

void AddFeature(const FeatureSwitch& feature, bool on, v1::Recipe& recipe) {
  if (!feature.variable.empty()) recipe.add_environment(absl::StrCat(feature.variable, "=", on ? 1 : 0));
  if (!feature.written.empty()) *(on ? recipe.add_written() : recipe.add_not_written()) = feature.written;
  for (const std::string& flag : on ? feature.on_flags : feature.off_flags) recipe.add_bazel_flags(flag);
  if (on && !feature.toolchain_part.empty()) recipe.add_toolchain_parts(feature.toolchain_part);
}

v1::Recipe MakeRecipe(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices) {
  v1::Recipe recipe;
  for (const Era* era : ErasOf(rules, choices)) recipe.MergeFrom(era->recipe);
  for (std::string& variable : *recipe.mutable_environment())
    absl::StrReplaceAll({{"{version}", rules.version}}, &variable);
  auto& requirements = *recipe.mutable_pip_requirements();
  requirements.erase(std::remove_if(requirements.begin(), requirements.end(),
                                    [&](const std::string& own) { return IsRequested(request, own); }),
                     requirements.end());
  for (const auto& [name, on] : choices.features) AddFeature(*rules.features.at(name), on, recipe);
  if (request.bazel.empty() && (rules.IsUntried() || rules.release.ask_checkout)) {
    const auto is_for_any = [](const LayerSource& source) {
      return source.part == "bazel" && source.origin.has_download() && source.version.empty() &&
             source.versions.Contains(kFutureVersion);
    };
    if (const auto source = absl::c_find_if(rules.catalog.layer_sources, is_for_any);
        source != rules.catalog.layer_sources.end()) {
      *recipe.mutable_bazel_urls() = source->origin.download().urls();
    }
  }
  return recipe;
}

// Returns the newest of `keys` that matches `version`, or an empty string.
std::string KeyFor(const Texts& keys, const std::string& version) {
  const auto found =
      std::find_if(keys.rbegin(), keys.rend(), [&](const std::string& key) { return VersionMatches(key, version); });
  return found == keys.rend() ? "" : *found;
}

void AddCuda(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices, v1::Spec& spec) {
  spec.set_cuda(choices.cuda);
  spec.set_nccl(choices.nccl);
  // A patch cannot reach what Bazel downloads.
  const bool may_download = request.toolchain_patches.empty();
  const std::string cudnn_key = may_download ? KeyFor(rules.release.hermetic_cudnn, choices.cudnn) : "";
  if (may_download) spec.mutable_recipe()->set_hermetic_cuda_version(KeyFor(rules.release.hermetic_cuda, choices.cuda));
  spec.mutable_recipe()->set_hermetic_cudnn_version(cudnn_key);
  spec.set_cudnn(cudnn_key.empty() ? choices.cudnn : VersionPrefix(cudnn_key, 3));
  if (spec.recipe().hermetic_cuda_version().empty()) {
    const std::string same = KeyFor(rules.release.hermetic_cuda, choices.cuda);
    spec.mutable_recipe()->set_local_cuda_version(
        same.empty() ? KeyFor(rules.release.hermetic_cuda, VersionPrefix(choices.cuda, 1)) : same);
  }
  for (Capability capability : choices.caps) {
    // The last gets PTX so that newer GPUs can run the wheel. Releases without named capabilities give it to all.
    capability.ptx |= capability.number == choices.caps.back().number || !spec.recipe().named_caps();
    spec.add_caps(capability.Named());
  }
}

void AddSource(const ReleaseRules& rules, const SourceRequest& requested, v1::Source& source) {
  source.set_custom(requested.IsCustom());
  if (!requested.tree_sha256.empty()) return source.set_tree_sha256(requested.tree_sha256);
  if (requested.url.empty() && rules.project.git.empty()) return;
  v1::Source::Git& git = *source.mutable_git();
  git.set_url(requested.url.empty() ? rules.project.git : requested.url);
  if (IsCommitId(requested.ref)) {
    git.set_commit(requested.ref);
  } else if (!requested.ref.empty() || !requested.url.empty()) {
    git.set_ref(requested.ref.empty() ? "HEAD" : requested.ref);
  } else {
    git.set_tag("v" + rules.version);
  }
}

Texts PipConstraints(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices) {
  Texts limits;
  // A NumPy of the release's own time does not exist for a later Python.
  if (!rules.release.numpy.empty() && VersionAtLeast(rules.release.pythons.back(), choices.python))
    limits.push_back("numpy" + rules.release.numpy);
  const bool has_numpy = !limits.empty();
  for (const Era* era : ErasOf(rules, choices)) {
    // The release's own NumPy replaces that of its era, but the plan names each fix as applied.
    const bool is_fix = !era->fix.name().empty();
    absl::c_copy_if(era->pip_constraints, std::back_inserter(limits), [&](const std::string& limit) {
      return is_fix || !has_numpy || RequirementName(limit) != "numpy";
    });
  }
  std::erase_if(limits, [&](const std::string& limit) { return IsRequested(request, limit); });
  return limits;
}

// A fix that only constrains packages is left out if the request names all of those packages itself.
std::vector<const Era*> FixesOf(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices) {
  std::vector<const Era*> fixes = ErasOf(rules, choices);
  std::erase_if(fixes, [&](const Era* era) {
    const bool only_limits =
        era->fix.edits().empty() && era->recipe.ByteSizeLong() == 0 && !era->pip_constraints.empty();
    const auto is_requested = [&](const std::string& limit) { return IsRequested(request, limit); };
    return era->fix.name().empty() || (only_limits && absl::c_all_of(era->pip_constraints, is_requested));
  });
  return fixes;
}

}  // namespace

void AddInstallation(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices, v1::Spec& spec) {
  Assign(spec.mutable_pip_constraints(), PipConstraints(rules, request, choices));
  if (rules.project.keras) spec.mutable_recipe()->set_keras(true);
  if (rules.project.shared_cuda && !choices.cuda.empty())
    *spec.mutable_cuda_runtime() = CudaRuntimeFor(rules.catalog, choices.cuda, choices.cudnn);
  const bool has_packages = !spec.cuda_runtime().packages().empty();
  if (has_packages) spec.set_pip_extra(kCudaExtra);
  for (const Era* era : ErasOf(rules, choices)) {
    if (!era->pip_extra.empty()) spec.set_pip_extra(era->pip_extra);
    for (const std::string& package : era->pip_only_binary) {
      if (!IsRequested(request, package)) spec.add_pip_only_binary(package);
    }
    for (const std::string& package : has_packages ? era->cuda_packages : Texts())
      spec.mutable_cuda_runtime()->add_packages(
          absl::StrReplaceAll(package, {{"{cuda}", VersionPrefix(choices.cuda, 1)}}));
  }
  if (choices.nccl.empty() || !spec.has_cuda_runtime()) return;
  // A wheel links to an NCCL that the request names.
  v1::CudaRuntime& runtime = *spec.mutable_cuda_runtime();
  runtime.add_libraries("libnccl.so." + VersionPrefix(choices.nccl, 1));
  if (has_packages)
    runtime.add_packages(absl::StrCat("nvidia-nccl-cu", VersionPrefix(choices.cuda, 1), ">=", choices.nccl));
}

std::vector<v1::PlannedFix> PlannedFixes(const ReleaseRules& rules, const ParsedRequest& request,
                                         const Choices& choices) {
  std::vector<v1::PlannedFix> fixes;
  for (const Era* era : FixesOf(rules, request, choices)) {
    fixes.emplace_back().set_name(era->fix.name());
    fixes.back().set_why(era->why);
  }
  return fixes;
}

v1::Spec MakeSpec(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices) {
  v1::Spec spec;
  spec.set_package(rules.project.package);
  spec.set_module(rules.project.module);
  spec.set_version(rules.version);
  AddSource(rules, request.source, *spec.mutable_source());
  *spec.mutable_recipe() = MakeRecipe(rules, request, choices);
  if (!choices.cuda.empty()) AddCuda(rules, request, choices, spec);
  Texts isa = choices.isa;
  absl::c_copy(rules.project.min_isa, std::back_inserter(isa));
  Assign(spec.mutable_isa(), rules.catalog.WithImpliedFeatures(std::move(isa)));
  spec.set_python(choices.python);
  spec.set_bazel(choices.bazel);
  spec.set_compiler(choices.compiler);
  spec.set_compiler_version(request.compiler_version);
  spec.set_toolchain(request.toolchain);
  if (const RootDefinition* root = rules.catalog.FindRoot(request.toolchain))
    spec.set_toolchain_definition(DefinitionDigest(*root));
  const std::string& target = request.targets.oldest_glibc;
  spec.set_glibc(request.glibc.empty() || !VersionAtLeast(target, request.glibc) ? target : request.glibc);
  Assign(spec.mutable_configs(), request.configs);
  for (const auto& [name, on] : choices.features) {
    if (on) spec.add_features(name);
  }
  Assign(spec.mutable_bazel_flags(), request.bazel_flags);
  Assign(spec.mutable_patches(), request.source.patches);
  Assign(spec.mutable_toolchain_patches(), request.toolchain_patches);
  Assign(spec.mutable_pip(), request.pip);
  AddInstallation(rules, request, choices, spec);
  for (const Era* era : FixesOf(rules, request, choices)) *spec.add_fixes() = era->fix;
  return spec;
}

v1::Needs MakeNeeds(const ReleaseRules& rules, const ParsedRequest& request, const Choices& choices) {
  v1::Needs needs = rules.project.needs;
  const Texts& known = rules.catalog.versions.at(choices.compiler);
  const Texts working = EquivalentCompilers(rules, request, choices);
  if (request.compiler_version.empty() && !working.empty()) {
    const std::string upper_bound = working.back() == known.back() ? "" : ",<=" + working.back();
    needs.set_compiler_versions(working.size() == 1 && !upper_bound.empty()
                                    ? working.front()
                                    : absl::StrCat(">=", working.front(), upper_bound));
  }
  if (request.source.MayLiftLimits()) return needs;
  needs.set_bazel_versions(">=" + rules.release.oldest_bazel);
  for (const Era* era : ErasOf(rules, choices)) {
    if (!era->glibc_versions.empty()) needs.set_glibc_versions(era->glibc_versions);
  }
  return needs;
}

v1::Request RequestFor(const v1::Spec& spec, const ReleaseRules& rules, const v1::Request& original) {
  v1::Request request;
  request.set_sample(original.sample());
  request.set_tf(spec.version());
  request.set_cuda(spec.cuda().empty() ? "none" : spec.cuda());
  request.set_cudnn(spec.cudnn());
  request.set_nccl(spec.nccl());
  request.set_caps(absl::StrJoin(spec.caps(), ","));
  request.set_isa(spec.isa().empty() ? "none" : absl::StrJoin(LeadingFeatures(spec, rules.catalog), ","));
  request.set_python(spec.python());
  if (spec.recipe().bazel_urls().empty()) request.set_bazel(spec.bazel());
  request.set_compiler(spec.compiler() + (spec.compiler_version().empty() ? "" : "-" + spec.compiler_version()));
  request.set_toolchain(spec.toolchain());
  request.set_glibc(spec.glibc());
  *request.mutable_config() = spec.configs();
  for (const auto& [name, feature] : rules.features) {
    const bool on = absl::c_linear_search(spec.features(), name);
    if (on != feature->on_by_default && (!feature->gpu || !spec.cuda().empty()))
      request.add_feature(name + (on ? "=on" : "=off"));
  }
  *request.mutable_bazel_flag() = spec.bazel_flags();
  request.set_source(original.source());
  request.set_ref(spec.source().git().commit() + spec.source().git().ref());
  request.set_tree_sha256(original.tree_sha256());
  *request.mutable_patch() = original.patch();
  *request.mutable_toolchain_patch() = original.toolchain_patch();
  *request.mutable_pip() = spec.pip();
  return request;
}

}  // namespace wheelfarm

#include "common/spec/solver/make_spec.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "common/spec/identity.h"
#include "common/spec/requirement.h"
#include "common/spec/solver/complete.h"
#include "common/spec/solver/supply.h"

namespace wheelfarm {
namespace {

using Texts = std::vector<std::string>;

template <typename Field>
void Assign(Field* field, const Texts& texts) {
  field->Assign(texts.begin(), texts.end());
}

std::vector<const Era*> ErasOf(const Basis& basis, const Choices& choices) {
  std::vector<const Era*> eras;
  for (const Era& era : basis.catalog.eras) {
    if (era.scope.Holds(basis.project, basis.version) && choices.Meets(era.condition)) eras.push_back(&era);
  }
  return eras;
}

bool IsAskedFor(const ParsedRequest& request, const std::string& requirement) {
  return absl::c_any_of(request.pip,
                        [&](const std::string& own) { return RequirementName(own) == RequirementName(requirement); });
}

void AddFeature(const Feature& feature, bool on, v1::Recipe& recipe) {
  if (!feature.variable.empty()) recipe.add_environment(absl::StrCat(feature.variable, "=", on ? 1 : 0));
  if (!feature.written.empty()) *(on ? recipe.add_written() : recipe.add_not_written()) = feature.written;
  for (const std::string& flag : on ? feature.on_flags : feature.off_flags) recipe.add_bazel_flags(flag);
  if (on && !feature.toolchain_part.empty()) recipe.add_toolchain_parts(feature.toolchain_part);
}

v1::Recipe MakeRecipe(const Basis& basis, const ParsedRequest& request, const Choices& choices) {
  v1::Recipe recipe;
  for (const Era* era : ErasOf(basis, choices)) recipe.MergeFrom(era->recipe);
  for (std::string& variable : *recipe.mutable_environment())
    absl::StrReplaceAll({{"{version}", basis.version}}, &variable);
  auto& requirements = *recipe.mutable_pip_requirements();
  requirements.erase(std::remove_if(requirements.begin(), requirements.end(),
                                    [&](const std::string& own) { return IsAskedFor(request, own); }),
                     requirements.end());
  for (const auto& [name, on] : choices.features) AddFeature(*basis.features.at(name), on, recipe);
  return recipe;
}

// The newest of `keys` within `version`; empty if there is none.
std::string KeyFor(const Texts& keys, const std::string& version) {
  const auto found =
      std::find_if(keys.rbegin(), keys.rend(), [&](const std::string& key) { return VersionMatches(key, version); });
  return found == keys.rend() ? "" : *found;
}

void AddCuda(const Basis& basis, const ParsedRequest& request, const Choices& choices, v1::Spec& spec) {
  spec.set_cuda(choices.cuda);
  spec.set_nccl(choices.nccl);
  // A patch cannot reach what Bazel downloads.
  const bool may_download = request.toolchain_patches.empty();
  const std::string cudnn_key = may_download ? KeyFor(basis.release.hermetic_cudnn, choices.cudnn) : "";
  if (may_download) spec.mutable_recipe()->set_hermetic_cuda_version(KeyFor(basis.release.hermetic_cuda, choices.cuda));
  spec.mutable_recipe()->set_hermetic_cudnn_version(cudnn_key);
  if (!cudnn_key.empty()) {
    spec.set_cudnn(VersionPrefix(cudnn_key, 3));
  } else if (!choices.cudnn.empty()) {
    spec.set_cudnn(request.cudnn.empty() ? VersionPrefix(choices.cudnn, 1) : request.cudnn);
  }
  for (Capability capability : choices.caps) {
    // The last gets PTX so that newer GPUs can run the wheel. Releases without named capabilities give it to all.
    capability.ptx |= capability.number == choices.caps.back().number || !spec.recipe().named_caps();
    spec.add_caps(capability.Named());
  }
}

void AddSource(const Basis& basis, const SourceRequest& asked, v1::Source& source) {
  source.set_custom(asked.IsCustom());
  if (!asked.tree_sha256.empty()) return source.set_tree_sha256(asked.tree_sha256);
  if (asked.url.empty() && basis.project.git.empty()) return;
  v1::Source::Git& git = *source.mutable_git();
  git.set_url(asked.url.empty() ? basis.project.git : asked.url);
  if (IsCommitId(asked.ref)) {
    git.set_commit(asked.ref);
  } else if (!asked.ref.empty() || !asked.url.empty()) {
    git.set_ref(asked.ref.empty() ? "HEAD" : asked.ref);
  } else {
    git.set_tag("v" + basis.version);
  }
}

}  // namespace

Texts PipConstraints(const Basis& basis, const ParsedRequest& request, const Choices& choices) {
  Texts limits;
  // A NumPy of the release's own time does not exist for a later Python.
  if (!basis.release.numpy.empty() && VersionAtLeast(basis.release.pythons.back(), choices.python))
    limits.push_back("numpy" + basis.release.numpy);
  const bool has_numpy = !limits.empty();
  for (const Era* era : ErasOf(basis, choices)) {
    absl::c_copy_if(era->pip_constraints, std::back_inserter(limits),
                    [&](const std::string& limit) { return !has_numpy || RequirementName(limit) != "numpy"; });
  }
  std::erase_if(limits, [&](const std::string& limit) { return IsAskedFor(request, limit); });
  return limits;
}

std::string PipExtra(const Basis& basis, const Choices& choices) {
  std::string extra;
  for (const Era* era : ErasOf(basis, choices)) {
    if (!era->pip_extra.empty()) extra = era->pip_extra;
  }
  return extra;
}

v1::Spec MakeSpec(const Basis& basis, const ParsedRequest& request, const Choices& choices) {
  v1::Spec spec;
  spec.set_package(basis.project.package);
  spec.set_module(basis.project.module);
  spec.set_version(basis.version);
  AddSource(basis, request.source, *spec.mutable_source());
  *spec.mutable_recipe() = MakeRecipe(basis, request, choices);
  if (!choices.cuda.empty()) AddCuda(basis, request, choices, spec);
  Assign(spec.mutable_isa(), choices.isa);
  spec.set_python(choices.python);
  spec.set_bazel(choices.bazel);
  spec.set_compiler(choices.compiler);
  spec.set_compiler_version(request.compiler_version);
  spec.set_toolchain(request.toolchain);
  if (const RootDefinition* root = basis.catalog.FindRoot(request.toolchain))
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
  Assign(spec.mutable_pip_constraints(), PipConstraints(basis, request, choices));
  spec.set_pip_extra(PipExtra(basis, choices));
  return spec;
}

v1::Needs MakeNeeds(const Basis& basis, const ParsedRequest& request, const Choices& choices) {
  v1::Needs needs = basis.project.needs;
  const Texts& known = basis.catalog.versions.at(choices.compiler);
  const Texts working = EqualCompilers(basis, request, choices);
  if (request.compiler_version.empty() && !working.empty()) {
    const std::string most = working.back() == known.back() ? "" : ",<=" + working.back();
    needs.set_compiler_versions(working.size() == 1 && !most.empty() ? working.front()
                                                                     : absl::StrCat(">=", working.front(), most));
  }
  if (request.source.MayLiftLimits()) return needs;
  needs.set_bazel_versions(">=" + basis.release.oldest_bazel);
  for (const Era* era : ErasOf(basis, choices)) {
    if (!era->glibc_versions.empty()) needs.set_glibc_versions(era->glibc_versions);
  }
  return needs;
}

v1::Request RequestFor(const v1::Spec& spec, const Basis& basis, const v1::Request& typed) {
  v1::Request request;
  request.set_sample(typed.sample());
  request.set_tf(spec.version());
  request.set_cuda(spec.cuda().empty() ? "none" : spec.cuda());
  request.set_cudnn(spec.cudnn());
  request.set_nccl(spec.nccl());
  request.set_caps(absl::StrJoin(spec.caps(), ","));
  request.set_isa(spec.isa().empty() ? "none" : absl::StrJoin(LeadingFeatures(spec, basis.catalog), ","));
  request.set_python(spec.python());
  request.set_bazel(spec.bazel());
  request.set_compiler(spec.compiler() + (spec.compiler_version().empty() ? "" : "-" + spec.compiler_version()));
  request.set_toolchain(spec.toolchain());
  request.set_glibc(spec.glibc());
  *request.mutable_config() = spec.configs();
  for (const auto& [name, feature] : basis.features) {
    const bool on = absl::c_linear_search(spec.features(), name);
    if (on != feature->on_by_default && (!feature->gpu || !spec.cuda().empty()))
      request.add_feature(name + (on ? "=on" : "=off"));
  }
  *request.mutable_bazel_flag() = spec.bazel_flags();
  request.set_source(typed.source());
  request.set_ref(spec.source().git().commit() + spec.source().git().ref());
  request.set_tree_sha256(typed.tree_sha256());
  *request.mutable_patch() = typed.patch();
  *request.mutable_toolchain_patch() = typed.toolchain_patch();
  *request.mutable_pip() = spec.pip();
  return request;
}

}  // namespace wheelfarm

#include "worker/toolchain/assemble.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/recipe/sandbox_paths.h"
#include "common/spec/toolchain_parts.h"

namespace wheelfarm {
namespace {

// A source layer's directory is the .git of a checkout with a detached HEAD.
absl::StatusOr<std::string> ReadCommit(const fs::path& directory, const std::string& expected) {
  std::string commit = LowerAndTrim(ReadFile(directory / "HEAD", 100).value_or(""));
  if (!IsCommitId(commit)) commit.clear();
  if (expected.empty() || expected == commit) return commit;
  return BuildFailure(absl::StrCat("the release's tag has moved from ", expected, " to ", commit,
                                   "; to build the former, give it to --ref"));
}

Environment FingerprintVariables(const ProbedToolchain& toolchain) {
  const ResolvedToolchain& resolved = toolchain.resolved;
  return {{"PYTHON", resolved.python},
          {"BAZEL", toolchain.bazel},
          {"GCC", resolved.gcc},
          {"CLANG", resolved.clang},
          {"CUDA", resolved.cuda},
          {"LIBRARIES", absl::StrJoin({resolved.cudnn, resolved.nccl, resolved.tensorrt, resolved.mpi}, "\n")}};
}

}  // namespace

absl::StatusOr<ToolchainDefinition> ToolchainAssembler::RootDefinitionOf(const v1::Supply& supply) const {
  if (FindLayer(supply, layer_part::kRoot) != nullptr) {
    ToolchainDefinition definition{.name = supply.root().name()};
    for (const char* part : {"python", "gcc", "clang"}) definition.versions[part] = VersionOf(supply.root(), part);
    return definition;
  }
  for (const ToolchainDefinition& definition : installed_) {
    if (definition.name == supply.root().name()) return definition;
  }
  return absl::InternalError("this worker has no such toolchain");
}

absl::StatusOr<ProbedToolchain> ToolchainAssembler::Probe(const ToolchainDefinition& definition, const v1::Spec& spec,
                                                          const v1::Needs& needs) const {
  std::vector<std::string> parts;
  for (const RequiredPart& wanted : RequiredParts(spec, needs)) {
    if (!absl::c_linear_search(parts, wanted.part)) parts.push_back(wanted.part);
  }
  // An imported wheel may use these on a GPU, if they happen to be there.
  if (IsImport(spec) && !spec.caps().empty()) parts.insert(parts.end(), {"cuda", "cudnn"});
  const SandboxOptions& options = sandboxes_.options();
  absl::StatusOr<ProbedToolchain> probed =
      ProbeToolchain(definition, parts, options.base_layout, options.directory / "probe", task_.stop);
  std::string problem(probed.status().message());
  if (probed.ok()) {
    if (!probed->warning.empty()) task_.log.Print(probed->warning);
    const std::vector<MissingPart> missing = MissingParts(spec, needs, probed->description);
    if (missing.empty()) return probed;
    problem = absl::StrCat("toolchain '", definition.name, "' has ", FormatMissingParts(missing));
  } else if (!absl::IsInvalidArgument(probed.status())) {
    return probed;
  }
  // Either an installed toolchain has changed since the worker reported it, or a layer is not what its name says.
  if (definition.root == "/" && definition.layers.size() == definition.layers.count(layer_part::kSource))
    return absl::InternalError(problem);
  return WithCause(BuildFailure("cannot prepare the toolchain: " + problem),
                   {FailureCause::kLayerUnavailable, {"the toolchain"}});
}

absl::StatusOr<AssembledToolchain> ToolchainAssembler::Assemble(const v1::Supply& supply, const v1::Spec& spec,
                                                                const v1::Needs& needs) const {
  AssembledToolchain toolchain;
  ASSIGN_OR_RETURN(ToolchainDefinition definition, RootDefinitionOf(supply));
  for (const v1::Layer& layer : supply.layers()) {
    ASSIGN_OR_RETURN(toolchain.layers.emplace_back(), provider_.Obtain(layer, spec.cuda()));
    const fs::path& directory = toolchain.layers.back().path;
    (layer.part() == layer_part::kRoot ? definition.root : definition.layers[layer.part()]) = directory;
    if (layer.part() == layer_part::kSource) {
      ASSIGN_OR_RETURN(toolchain.commit, ReadCommit(directory, needs.commit()));
      continue;
    }
    ASSIGN_OR_RETURN(v1::StoredLayer record, provider_.FindStored(layer));
    record.set_part(layer.part());
    record.set_version(layer.version());
    toolchain.layer_records.push_back(std::move(record));
  }
  ASSIGN_OR_RETURN(static_cast<ProbedToolchain&>(toolchain), Probe(definition, spec, needs));
  task_.log.Print("using " + FormatToolchain(toolchain.description));
  return toolchain;
}

absl::StatusOr<std::string> ToolchainAssembler::Fingerprint(const ProbedToolchain& toolchain,
                                                            const v1::Spec& spec) const {
  SandboxLayout layout = toolchain.layout;
  layout.scratch = sandboxes_.options().directory / "fingerprint";
  ASSIGN_OR_RETURN(const std::unique_ptr<StepSandbox> sandbox, sandboxes_.StartForTools(layout));
  const auto digest = [&](const char* what) -> absl::StatusOr<std::string> {
    std::string output;
    const absl::Status status = sandbox->RunUnlogged(
        {toolchain.resolved.python, "-BSE", absl::StrCat(kScriptDirectory, "/describe_toolchain.py"), what},
        FingerprintVariables(toolchain), output);
    if (status.ok() && IsSha256Hex(LastLine(output))) return LastLine(output);
    if (absl::IsCancelled(status)) return status;
    const std::string reason = output.empty() ? std::string(status.message()) : LastLine(output);
    return WithCause(absl::InternalError("cannot take the toolchain's fingerprint: " + reason),
                     {FailureCause::kFingerprintFailed});
  };
  ASSIGN_OR_RETURN(const std::string stamp, digest("stamp"));
  // Reading every header takes seconds, so the result is cached.
  const std::string key = LocalStore::DerivedKey(stamp);
  const std::optional<LocalStore::Item> cached = store_.Acquire(key);
  std::string contents = cached ? ReadFile(cached->path).value_or("") : "";
  if (!IsSha256Hex(contents)) {
    ASSIGN_OR_RETURN(contents, digest("contents"));
    ASSIGN_OR_RETURN(const LocalStore::StagingDir staging, store_.NewStagingDir());
    RETURN_IF_ERROR(WriteFile(staging.path() / "memo", contents));
    RETURN_IF_ERROR(store_.Put(key, staging.path() / "memo").status());
  }
  return Sha256Hex(
             absl::StrCat(contents, toolchain.description.bazel(), " ", absl::StrJoin(spec.toolchain_patches(), " ")))
      .substr(0, 32);
}

}  // namespace wheelfarm

#include "worker/toolchain/assemble.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/recipe/sandbox_paths.h"
#include "common/spec/toolchain_parts.h"
#include "worker/build/logged_sandbox.h"
#include "worker/store/layer_exchange.h"
#include "worker/toolchain/prepare.h"

namespace wheelfarm {
namespace {

absl::StatusOr<ToolchainDefinition> RootDefinitionOf(const AttemptContext& context) {
  const v1::Supply& supply = context.assignment.supply();
  if (FindLayer(supply, "root") != nullptr) {
    ToolchainDefinition definition{.name = supply.root().name()};
    for (const char* part : {"python", "gcc", "clang"}) definition.versions[part] = VersionOf(supply.root(), part);
    return definition;
  }
  for (const ToolchainDefinition& definition : context.setup.config.toolchains) {
    if (definition.name == supply.root().name()) return definition;
  }
  return absl::InternalError("this worker has no such toolchain");
}

// A source's directory is the .git of a checkout with a detached HEAD.
absl::Status RecordLayer(const AttemptContext& context, const v1::Layer& layer, const fs::path& directory) {
  if (layer.part() != "source") {
    ASSIGN_OR_RETURN(const std::vector<v1::StoredLayer> stored, FindLayers(context, {layer.key()}));
    v1::StoredLayer& recorded = *context.record.add_layers() = stored.empty() ? v1::StoredLayer() : stored.front();
    recorded.set_part(layer.part());
    recorded.set_version(layer.version());
    return absl::OkStatus();
  }
  const std::string commit = LowerAndTrim(ReadFile(directory / "HEAD", 100).value_or(""));
  if (IsCommitId(commit)) context.record.set_commit(commit);
  const std::string& expected = context.assignment.needs().commit();
  if (expected.empty() || expected == commit) return absl::OkStatus();
  return BuildFailure(absl::StrCat("the release's tag has moved from ", expected, " to ", context.record.commit(),
                                   "; to build the former, give it to --ref"));
}

Environment FingerprintVariables(const ProbedToolchain& toolchain) {
  const ResolvedToolchain& site = toolchain.site;
  return {
      {"PYTHON", site.python}, {"BAZEL", toolchain.bazel},
      {"GCC", site.gcc},       {"CLANG", site.clang},
      {"CUDA", site.cuda},     {"LIBRARIES", absl::StrJoin({site.cudnn, site.nccl, site.tensorrt, site.mpi}, "\n")}};
}

}  // namespace

absl::StatusOr<AssembledToolchain> AssembleToolchain(const AttemptContext& context) {
  const v1::Assignment& assignment = context.assignment;
  AssembledToolchain toolchain;
  ASSIGN_OR_RETURN(ToolchainDefinition definition, RootDefinitionOf(context));
  for (const v1::Layer& layer : assignment.supply().layers()) {
    ASSIGN_OR_RETURN(toolchain.layers.emplace_back(), ObtainLayer(context, layer));
    RETURN_IF_ERROR(RecordLayer(context, layer, toolchain.layers.back().path));
    (layer.part() == "root" ? definition.root : definition.layers[layer.part()]) = toolchain.layers.back().path;
  }
  std::vector<std::string> parts;
  for (const WantedPart& wanted : WantedParts(assignment.spec(), assignment.needs())) {
    if (!absl::c_linear_search(parts, wanted.part)) parts.push_back(wanted.part);
  }
  // An imported wheel may use them on a GPU, if they happen to be there.
  if (IsImport(assignment.spec()) && !assignment.spec().caps().empty()) parts.insert(parts.end(), {"cuda", "cudnn"});
  absl::StatusOr<ProbedToolchain> probed =
      ProbeToolchain(definition, parts, context.setup.layout, context.directory / "probe", context.stop);
  std::string problem(probed.status().message());
  if (probed.ok()) {
    if (!probed->warning.empty()) context.log.Note(probed->warning);
    const std::vector<MissingPart> gaps = MissingParts(assignment.spec(), assignment.needs(), probed->description);
    if (!gaps.empty()) problem = absl::StrCat("toolchain '", definition.name, "' has ", FormatMissingParts(gaps));
  } else if (!absl::IsInvalidArgument(probed.status())) {
    return probed.status();
  }
  if (!problem.empty()) {
    // An installed toolchain has changed since the worker reported it. A layer is not what it was said to be.
    const bool installed = definition.root == "/" && definition.layers.size() == definition.layers.count("source");
    return installed ? absl::InternalError(problem) : BuildFailure("cannot prepare the toolchain: " + problem);
  }
  static_cast<ProbedToolchain&>(toolchain) = *std::move(probed);
  context.log.Note("using " + FormatToolchain(toolchain.description));
  return toolchain;
}

absl::StatusOr<std::string> Fingerprint(const AttemptContext& context, const ProbedToolchain& toolchain) {
  SandboxLayout layout = toolchain.layout;
  layout.scratch = context.directory / "fingerprint";
  ASSIGN_OR_RETURN(const std::unique_ptr<LoggedSandbox> sandbox, LoggedSandbox::ForPreparing(context, layout));
  const Shelf& shelf = context.setup.shelf;
  const Environment variables = FingerprintVariables(toolchain);
  const auto digest = [&](const char* what) -> absl::StatusOr<std::string> {
    std::string said;
    const absl::Status status =
        sandbox->Ask({toolchain.site.python, "-BSE", absl::StrCat(kScriptDirectory, "/describe_toolchain.py"), what},
                     variables, [&](absl::string_view piece) {
                       absl::StrAppend(&said, piece);
                       return absl::OkStatus();
                     });
    if (status.ok() && IsSha256Hex(LastLine(said))) return LastLine(said);
    if (absl::IsCancelled(status)) return status;
    return absl::InternalError(
        absl::StrCat("cannot take the toolchain's fingerprint: ", said.empty() ? status.message() : LastLine(said)));
  };
  ASSIGN_OR_RETURN(const std::string stamp, digest("stamp"));
  // Reading every header takes seconds, so the result is remembered.
  const std::string memo = Shelf::MadeFrom(stamp);
  const std::optional<Shelf::Item> known = shelf.Take(memo);
  std::string contents = known ? ReadFile(known->path).value_or("") : "";
  if (!IsSha256Hex(contents)) {
    ASSIGN_OR_RETURN(contents, digest("contents"));
    ASSIGN_OR_RETURN(const Shelf::Bench bench, shelf.NewBench());
    RETURN_IF_ERROR(WriteFile(bench.path() / "memo", contents));
    RETURN_IF_ERROR(shelf.Put(memo, bench.path() / "memo").status());
  }
  return Sha256Hex(absl::StrCat(contents, toolchain.description.bazel(), " ",
                                absl::StrJoin(context.assignment.spec().toolchain_patches(), " ")))
      .substr(0, 32);
}

}  // namespace wheelfarm

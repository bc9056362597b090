#include "worker/attempt/matching_toolchain.h"

#include <absl/strings/str_cat.h>

#include "common/base/status.h"
#include "worker/attempt/sandbox_options.h"
#include "worker/toolchain/patch.h"

namespace wheelfarm {
namespace {

// Only the job's own worker writes the job's log. Here, an error says all that matters.
class DiscardedLog : public TaskLog {
 public:
  absl::Status Write(absl::string_view /*bytes*/) override { return absl::OkStatus(); }
  void Print(absl::string_view /*line*/) override {}
  void StartStep(const std::string& /*step*/, absl::string_view /*detail*/) override {}
  void AddCause(const FailureCause& /*cause*/) override {}
  void SetProgress(const v1::Progress& /*progress*/) override {}
  v1::Progress progress() const override { return {}; }
};

}  // namespace

absl::StatusOr<AssembledToolchain> AssembleMatchingToolchain(v1::Assignment attempt, const std::string& fingerprint,
                                                             const WorkerSetup& setup, RemoteStore& remote,
                                                             const fs::path& directory, const CancellationToken& stop) {
  // A layer that was built again from its origins would hardly have the same contents.
  v1::Supply supply;
  *supply.mutable_root() = attempt.supply().root();
  for (v1::Layer& layer : *attempt.mutable_supply()->mutable_layers()) {
    layer.clear_origins();
    if (layer.part() != layer_part::kSource) *supply.add_layers() = std::move(layer);
  }
  const v1::Spec& spec = attempt.spec();
  RETURN_IF_ERROR(MakeDirectories(directory / "input"));
  DiscardedLog log;
  const TaskControl task{log, stop};
  SandboxFactory sandboxes(SandboxOptionsFor(attempt, setup, directory), task);
  const LayerClient layers(remote, setup.store, sandboxes.options().input(), sandboxes.options().disk_limit_mb, task);
  const ToolchainAssembler assembler(setup.config, layers, sandboxes, task);
  ASSIGN_OR_RETURN(AssembledToolchain toolchain, assembler.Assemble(supply, spec, attempt.needs()));
  ASSIGN_OR_RETURN(const std::string found, assembler.Fingerprint(toolchain, spec));
  if (found != fingerprint)
    return absl::FailedPreconditionError(
        absl::StrCat("the toolchain's fingerprint is ", found, " here, and not ", fingerprint));
  for (const std::string& patch : spec.toolchain_patches()) RETURN_IF_ERROR(layers.AddSourceToInput(patch));
  ASSIGN_OR_RETURN(
      toolchain.layout,
      PatchToolchain(toolchain.layout, MakeBuildPlan(spec, toolchain.resolved).toolchain_steps, sandboxes));
  return toolchain;
}

}  // namespace wheelfarm

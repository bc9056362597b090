#include "worker/attempt/toolchain_export.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/recipe/sandbox_paths.h"
#include "wheelfarm/worker/used_toolchain.pb.h"
#include "worker/attempt/matching_toolchain.h"

namespace wheelfarm {
namespace {

fs::path UsedToolchainsDirectory(const WorkerSetup& setup) { return setup.work_directory.parent_path() / "toolchains"; }

// Answers for the coordinator from the saved record. The files themselves must be in the worker's own store.
class RememberedStore : public RemoteStore {
 public:
  explicit RememberedStore(const worker::UsedToolchain& used) : used_(used) {}

  absl::StatusOr<std::vector<v1::StoredLayer>> FindLayers(const std::vector<std::string>& keys) override {
    std::vector<v1::StoredLayer> found;
    absl::c_copy_if(used_.layers(), std::back_inserter(found),
                    [&](const v1::StoredLayer& layer) { return absl::c_linear_search(keys, layer.key()); });
    return found;
  }
  absl::Status DownloadLayer(const std::string& /*sha256*/, const fs::path& /*path*/) override { return evicted_; }
  absl::Status DownloadSource(const std::string& /*sha256*/, const fs::path& /*path*/) override { return evicted_; }
  absl::Status StoreLayers(const std::vector<LayerUpload>& /*uploads*/) override { return absl::OkStatus(); }

 private:
  const worker::UsedToolchain& used_;
  const absl::Status evicted_ = absl::FailedPreconditionError(
      "this worker no longer has a part of the toolchain; run a build with it here first");
};

absl::StatusOr<worker::UsedToolchain> RecallToolchain(const WorkerSetup& setup, const std::string& fingerprint) {
  const fs::path directory = UsedToolchainsDirectory(setup);
  worker::UsedToolchain used;
  if (IsValidName(fingerprint) && used.ParseFromString(ReadFile(directory / fingerprint).value_or("")) &&
      used.has_attempt())
    return used;
  return absl::InvalidArgumentError(absl::StrCat("no build on this worker has used a toolchain with the fingerprint ",
                                                 Quoted(fingerprint),
                                                 "; a job's log gives the fingerprint and the worker"));
}

}  // namespace

absl::Status RememberToolchain(const WorkerSetup& setup, const std::string& fingerprint, const v1::Assignment& attempt,
                               const std::vector<v1::StoredLayer>& layers) {
  worker::UsedToolchain used;
  *used.mutable_attempt() = attempt;
  used.mutable_layers()->Assign(layers.begin(), layers.end());
  RETURN_IF_ERROR(MakeDirectories(UsedToolchainsDirectory(setup)));
  return WriteFile(UsedToolchainsDirectory(setup) / fingerprint, used.SerializeAsString());
}

absl::Status ExportToolchain(const WorkerSetup& setup, const std::string& fingerprint, const Fd& archive,
                             const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const worker::UsedToolchain used, RecallToolchain(setup, fingerprint));
  ASSIGN_OR_RETURN(const ScratchDirectory scratch, ScratchDirectory::Create(SystemTempDirectory()));
  RememberedStore store(used);
  ASSIGN_OR_RETURN(AssembledToolchain toolchain,
                   AssembleMatchingToolchain(used.attempt(), fingerprint, setup, store, scratch.path(), stop));
  toolchain.layout.scratch = scratch.path() / "export";
  ASSIGN_OR_RETURN(const std::unique_ptr<Sandbox> sandbox, Sandbox::Start(toolchain.layout));
  ASSIGN_OR_RETURN(const Fd errors, OpenFile(scratch.path() / "errors", O_WRONLY | O_CREAT));
  // What tar cannot read, a compiler cannot either.
  const SandboxCommand tar{
      {"tar", "--create", "--numeric-owner", "--owner=0", "--group=0", "--ignore-failed-read", "--anchored",
       "--exclude=./proc/*", "--exclude=./dev/*", "--exclude=./build", "--exclude=./out", "--file=-", "."},
      {{"PATH", kSearchPath}}};
  RETURN_IF_ERROR(sandbox->StartAction(tar, "/", archive, errors));
  while (!stop.cancelled()) {
    ASSIGN_OR_RETURN(const std::optional<int> exit_status, sandbox->AwaitExit(absl::Milliseconds(100)));
    if (exit_status == 0) return absl::OkStatus();
    if (exit_status)
      return absl::InternalError("the archive is incomplete: " +
                                 PrintableLine(ReadFile(scratch.path() / "errors").value_or(""), 300));
  }
  return absl::CancelledError("interrupted");
}

}  // namespace wheelfarm

#include "worker/toolchain/layer_builder.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/diagnosis/transient_error.h"
#include "common/spec/toolchain_parts.h"
#include "worker/local_store/layer_client.h"
#include "worker/steps/step_sandbox.h"
#include "worker/toolchain/download.h"

namespace wheelfarm {
namespace {

using Strings = std::vector<std::string>;

constexpr const char* kToolDirectory = "/wheelfarm/tools";
constexpr const char* kEntry = "/wheelfarm/entry";
constexpr const char* kMirror = "/wheelfarm/mirror";
constexpr const char* kLayerArchiveName = "layer.tar.zst";
// Nobody can answer a prompt, and the sandbox has no other user for apt to become.
constexpr const char* kAptSettings = R"(APT::Sandbox::User "root"; APT::Get::Assume-Yes "true";
APT::Install-Recommends "false"; APT::Keep-Downloaded-Packages "false"; Acquire::Retries "2"; Dpkg::Use-Pty "false";
APT::Update::Error-Mode "any";
)";

constexpr const char* kToolchainStep = "toolchain";

// Runs a step. If a toolchain script explains its own failure, that explanation is the whole message.
absl::Status RunLayerStep(StepSandbox& sandbox, const BuildStep& step, const Environment& environment = {},
                          std::string* output = nullptr) {
  const absl::Status status = sandbox.Run(step, environment, output);
  absl::string_view line = sandbox.last_exit().error_line;
  const bool is_explained =
      step.name == kToolchainStep && sandbox.last_exit().status == 1 && absl::ConsumePrefix(&line, "ERROR: ");
  return is_explained ? WithMessage(status, line) : status;
}

// Runs a step that downloads, and marks its failure as transient if another try may do better.
absl::Status RunOnline(StepSandbox& sandbox, const BuildStep& step, const Environment& environment,
                       std::string& output) {
  output.clear();
  absl::Status status = RunLayerStep(sandbox, step, environment, &output);
  // An old apt calls this a warning, and exits with 0.
  if (status.ok() && absl::StrContains(output, "Some index files failed to download")) {
    if (const std::string line = FindTransientErrorLine(output); !line.empty()) status = BuildFailure(line);
  }
  if (!IsBuildFailure(status) || FindCause(status, FailureCause::kLimitExceeded)) return status;
  const std::string line = FindTransientErrorLine(output);
  if (line.empty()) return status;
  // If nothing got through, the "Bad Gateway" came from the sandbox's own proxy.
  if (!sandbox.has_downloaded())
    return BuildFailure(absl::StrCat(status.message(), " (no server was reached; see 'download refused' in the log)"));
  return MarkTransient(BuildFailure(line));
}

absl::Status CannotPrepare(const std::string& title, const std::vector<absl::Status>& failures) {
  absl::Status error = CombineDownloadFailures(failures);
  const std::string reasons(error.message());
  if (FindCause(error, FailureCause::kChecksumMismatch))
    error = WithCause(error, {FailureCause::kChecksumMismatch, {title}});
  if (FindCause(error, FailureCause::kServerFault))
    error = WithCause(error, {FailureCause::kServerFault, {title, reasons}});
  return WithCause(WithMessage(error, absl::StrCat("cannot prepare ", title, ": ", reasons)),
                   {FailureCause::kLayerUnavailable, {title}});
}

// Returns the image's names on the mirrors, and then its own. A name with no registry is Docker Hub's.
Strings ImageLocations(const WorkerConfig& config, const std::string& image) {
  static const RE2 kHasRegistry("([^/]*[.:][^/]*|localhost)/.*");
  Strings locations = config.WithMirrors(image);
  if (RE2::FullMatch(image, kHasRegistry)) return locations;
  const Strings more =
      config.WithMirrors((absl::StrContains(image, '/') ? "docker.io/" : "docker.io/library/") + image);
  locations.insert(locations.end() - 1, more.begin(), more.end() - 1);
  return locations;
}

}  // namespace

// Makes one try at building a layer's directory. All the work is done in sandboxes over the worker's own system, where
// the directory has the path at which builds will see it.
class LayerProvider::Builder {
 public:
  Builder(const LayerProvider& provider, const v1::Layer& layer, LocalStore::StagingDir staging)
      : config_(provider.config_),
        layers_(provider.layers_),
        sandboxes_(provider.sandboxes_),
        task_(provider.task_),
        layer_(layer),
        staging_(std::move(staging)),
        path_in_sandbox_(absl::StrCat(kPartDirectory, "/", layer.part())),
        layout_(sandboxes_.options().base_layout) {
    layout_.scratch = staging_.path() / "scratch";
    layout_.input = staging_.path() / "input";
    layout_.writable[kPartDirectory] = staging_.path() / "parts";
    // A package's own helper programs come first, since the system's may be too old.
    layout_.environment["PATH"] = absl::StrCat(kBundleDirectory, "/tools:", kToolDirectory, ":", kSearchPath);
    if (!BundleDirectory().empty()) layout_.read_only[kBundleDirectory] = BundleDirectory();
    for (const char* tool : {"micromamba", "skopeo", "umoci"}) {
      if (const fs::path path = FindProgram(tool); !path.empty())
        layout_.read_only[fs::path(kToolDirectory) / tool] = path;
    }
  }

  absl::StatusOr<LocalStore::Item> Unpack(const std::string& sha256) {
    RETURN_IF_ERROR(MakeDirectories(directory()));
    RETURN_IF_ERROR(MakeDirectories(layout_.input));
    RETURN_IF_ERROR(layers_.remote().DownloadLayer(sha256, layout_.input / kLayerArchiveName));
    const absl::Status status =
        Run({"tar", "--extract", "--use-compress-program=zstd", "--no-same-owner", "--preserve-permissions", "--file",
             SandboxInputPath(kLayerArchiveName), "-C", path_in_sandbox_});
    RETURN_IF_ERROR(AsWorkerFault(status));
    return layers_.store().Put(LocalStore::DerivedKey(sha256), directory());
  }

  // `pinned` is the image that an earlier copy of the layer was made from, if there was one.
  absl::StatusOr<LocalStore::Item> Build(const v1::Origin& origin, const std::string& pinned, const std::string& cuda) {
    RETURN_IF_ERROR(MakeDirectories(directory().parent_path()));
    RETURN_IF_ERROR(MakeDirectories(layout_.input));
    v1::StoredLayer stored;
    ASSIGN_OR_RETURN(*stored.mutable_origin(), Populate(origin, pinned, cuda));
    if (!layer_.setup().empty()) RETURN_IF_ERROR(RunSetup());
    RETURN_IF_ERROR(Run(ScriptCommand(
        "finish_layer.sh", {layer_.part(), path_in_sandbox_, absl::StrCat(kOutputDirectory, "/", kLayerArchiveName)})));
    const fs::path archive = layout_.output() / kLayerArchiveName;
    ASSIGN_OR_RETURN(*stored.mutable_sha256(), DigestOfFile(archive));
    ASSIGN_OR_RETURN(LocalStore::Item item, layers_.store().Put(LocalStore::DerivedKey(stored.sha256()), directory()));
    stored.set_key(layer_.key());
    stored.set_part(layer_.part());
    stored.set_version(layer_.version());
    stored.set_cuda(layer_.cuda());
    stored.set_from_folder(origin.has_folder());
    layers_.Publish({{stored, archive}});
    return item;
  }

 private:
  fs::path directory() const { return staging_.path() / "parts" / layer_.part(); }

  BuildStep StepOf(const Strings& argv, NetworkPolicy network) const {
    return {layer_.part() == layer_part::kSource ? "source" : kToolchainStep, argv, network};
  }

  absl::Status Run(const Strings& argv) const {
    ASSIGN_OR_RETURN(const std::unique_ptr<StepSandbox> sandbox, sandboxes_.StartForTools(layout_));
    return RunLayerStep(*sandbox, StepOf(argv, NetworkPolicy::kNoNetwork));
  }

  // Runs the command for each location until one works, and retries those with a transient error. Returns its output.
  absl::StatusOr<std::string> RunForEachMirror(Strings locations,
                                               absl::FunctionRef<Strings(const std::string&)> command) const {
    std::string output;
    RETURN_IF_ERROR(RetryDownload(task_, [&]() -> absl::Status {
      absl::Status failure;
      for (const std::string& location : std::exchange(locations, {})) {
        RETURN_IF_ERROR(RemoveTree(directory()));
        ASSIGN_OR_RETURN(const std::unique_ptr<StepSandbox> sandbox, sandboxes_.StartForTools(layout_));
        if (layout_.writable.contains(kMirror)) sandbox->LimitDiskUse(layout_.writable.at(kMirror));
        absl::Status status = RunOnline(*sandbox, StepOf(command(location), NetworkPolicy::kPublicWeb), {}, output);
        if (!IsBuildFailure(status)) return status;
        if (IsTransient(status)) locations.push_back(location);
        if (IsTransient(status) || !IsTransient(failure)) failure = std::move(status);
      }
      return failure;
    }));
    return output;
  }

  // This and the From methods return a description of where the contents came from.
  absl::StatusOr<std::string> Populate(const v1::Origin& origin, const std::string& pinned, const std::string& cuda) {
    if (origin.has_download()) return FromDownload(origin.download(), cuda);
    if (origin.has_conda()) return FromConda(origin.conda());
    if (origin.has_image()) return FromImage(pinned.empty() ? origin.image() : pinned);
    if (origin.has_folder()) return FromFolder(origin.folder());
    return FromGit(origin.git());
  }

  absl::StatusOr<std::string> FromDownload(const v1::Origin::Download& download, const std::string& cuda) const {
    ASSIGN_OR_RETURN(const Downloaded downloaded, DownloadPart(download, cuda, layout_.input, config_, task_));
    Strings argv = ScriptCommand("unpack_part.sh", {layer_.part(), path_in_sandbox_});
    for (const fs::path& file : downloaded.files) argv.push_back(SandboxInputPath(file.filename().string()));
    RETURN_IF_ERROR(Run(argv));
    return downloaded.url;
  }

  absl::StatusOr<std::string> FromConda(const v1::Origin::Conda& conda) const {
    Strings variables = {"env"};
    Strings packages;
    for (absl::string_view word : conda.packages()) {
      if (absl::ConsumePrefix(&word, kCondaGlibc)) {
        variables.push_back(absl::StrCat("CONDA_OVERRIDE_GLIBC=", word));
      } else {
        packages.emplace_back(word);
      }
    }
    // With --quiet, micromamba would not even say why it failed.
    const auto command = [&](const std::string& channel) {
      Strings argv = variables;
      argv.insert(argv.end(), {"micromamba", "create", "--yes", "--no-rc", "--root-prefix=/build/mamba",
                               "--override-channels", "--channel", channel, "--prefix", path_in_sandbox_});
      argv.insert(argv.end(), packages.begin(), packages.end());
      return argv;
    };
    RETURN_IF_ERROR(RunForEachMirror(config_.WithMirrors("conda-forge"), command).status());
    return "conda-forge's " + absl::StrJoin(packages, " ");
  }

  absl::StatusOr<std::string> FromImage(const std::string& image) const {
    static const RE2 kDigest(R"((?m)^digest=(sha256:\w+)$)", RE2::Latin1);
    const auto command = [&](const std::string& location) {
      return ScriptCommand("pull_image.sh", {path_in_sandbox_, location});
    };
    ASSIGN_OR_RETURN(const std::string output, RunForEachMirror(ImageLocations(config_, image), command));
    std::string digest;
    RE2::PartialMatch(output, kDigest, &digest);
    return absl::StrCat(image.substr(0, image.find('@')), "@", digest);
  }

  absl::StatusOr<std::string> FromFolder(const std::string& name) {
    const fs::path entry = config_.parts / fs::path(name).filename();
    if (config_.parts.empty() || !PathExists(entry))
      return absl::InternalError("the parts folder no longer has " + name);
    layout_.read_only[kEntry] = entry;
    RETURN_IF_ERROR(Run(PathExists(entry / "oci-layout")
                            ? ScriptCommand("pull_image.sh", {path_in_sandbox_, kEntry})
                            : ScriptCommand("unpack_part.sh", {layer_.part(), path_in_sandbox_, kEntry})));
    return entry.string();
  }

  absl::StatusOr<std::string> FromGit(const v1::Origin::Git& git) {
    const LocalStore& store = layers_.store();
    const std::string digest = LocalStore::DerivedKey(Sha256Hex(git.url()));
    ASSIGN_OR_RETURN(const Fd write_lock, store.LockForWrite(digest, task_.stop));
    RETURN_IF_ERROR(MakeDirectories(staging_.path() / "mirror"));
    ASSIGN_OR_RETURN(const LocalStore::Item mirror, store.Put(digest, staging_.path() / "mirror"));
    layout_.writable[kMirror] = mirror.path;
    const auto command = [&](const std::string& url) {
      return ScriptCommand("mirror_source.sh", {kMirror, path_in_sandbox_, url, git.ref()});
    };
    absl::Status status = RunForEachMirror(config_.WithMirrors(git.url()), command).status();
    layout_.writable.erase(kMirror);
    status.Update(store.UpdateSize(mirror));
    RETURN_IF_ERROR(status);
    return absl::StrCat(git.url(), " at ", git.ref());
  }

  absl::Status RunSetup() const {
    SandboxLayout layout = sandboxes_.options().base_layout;
    layout.root = directory();
    layout.as_root = true;
    layout.scratch = staging_.path() / "setup";
    layout.input = layout_.input;
    RETURN_IF_ERROR(WriteFile(layout.input / "apt.conf", kAptSettings));
    ASSIGN_OR_RETURN(const std::unique_ptr<StepSandbox> sandbox, sandboxes_.StartForTools(layout));
    const Environment environment = {{"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
                                     {"USER", "root"},
                                     {"APT_CONFIG", SandboxInputPath("apt.conf")},
                                     {"DEBIAN_FRONTEND", "noninteractive"}};
    std::string output;
    for (const std::string& command : layer_.setup()) {
      const BuildStep step = StepOf({"/bin/sh", "-ec", command}, NetworkPolicy::kPublicWeb);
      RETURN_IF_ERROR(RetryDownload(task_, [&] { return RunOnline(*sandbox, step, environment, output); }));
    }
    return absl::OkStatus();
  }

  const WorkerConfig& config_;
  const LayerClient& layers_;
  const SandboxFactory& sandboxes_;
  const TaskControl& task_;
  const v1::Layer& layer_;
  const LocalStore::StagingDir staging_;
  const std::string path_in_sandbox_;
  SandboxLayout layout_;
};

absl::StatusOr<LocalStore::Item> LayerProvider::Fetch(const v1::Layer& layer, const std::string& sha256) const {
  const LocalStore& store = layers_.store();
  if (!IsSha256Hex(sha256)) return absl::NotFoundError("the farm has no such layer");
  ASSIGN_OR_RETURN(const Fd write_lock, store.LockForWrite(sha256, task_.stop));
  if (std::optional<LocalStore::Item> item = store.Acquire(LocalStore::DerivedKey(sha256))) return *std::move(item);
  task_.log.Print("downloading " + PartTitle(layer.part(), layer.version()) + " from the farm");
  ASSIGN_OR_RETURN(LocalStore::StagingDir staging, store.NewStagingDir());
  return Builder(*this, layer, std::move(staging)).Unpack(sha256);
}

absl::StatusOr<v1::StoredLayer> LayerProvider::FindStored(const v1::Layer& layer) const {
  ASSIGN_OR_RETURN(const std::vector<v1::StoredLayer> found, layers_.remote().FindLayers({layer.key()}));
  return found.empty() ? v1::StoredLayer() : found.front();
}

absl::StatusOr<LocalStore::Item> LayerProvider::Obtain(const v1::Layer& layer, const std::string& cuda) const {
  const std::string title = PartTitle(layer.part(), layer.version());
  ASSIGN_OR_RETURN(const v1::StoredLayer stored, FindStored(layer));
  absl::StatusOr<LocalStore::Item> item = Fetch(layer, stored.sha256());
  if (item.ok())
    task_.log.Print(absl::StrCat(title, " was prepared by job ", stored.job_id(), ", from ", stored.origin()));
  if (!absl::IsNotFound(item.status())) return item;
  if (layer.origins().empty()) return absl::InternalError("the farm no longer has " + title);

  std::vector<absl::Status> failures;
  for (const v1::Origin& origin : layer.origins()) {
    task_.log.Print("preparing " + title);
    ASSIGN_OR_RETURN(LocalStore::StagingDir staging, layers_.store().NewStagingDir());
    item = Builder(*this, layer, std::move(staging)).Build(origin, stored.origin(), cuda);
    const absl::Status& status = item.status();
    if (!IsBuildFailure(status)) return item;
    // git's lasting errors have diagnosis rules of their own.
    if (origin.has_git() && !FindCause(status, FailureCause::kServerFault)) return item;
    // A failed download names its URLs already.
    const std::string prefix = origin.has_download() || origin.has_git() ? "" : FormatOrigin(origin) + ": ";
    failures.push_back(WithMessage(status, absl::StrCat(prefix, status.message())));
    if (std::ssize(failures) < layer.origins_size())
      task_.log.Print(absl::StrCat("that did not work: ", failures.back().message()));
  }
  return CannotPrepare(title, failures);
}

}  // namespace wheelfarm

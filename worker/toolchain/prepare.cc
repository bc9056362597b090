#include "worker/toolchain/prepare.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/diagnosis/passing_fault.h"
#include "common/spec/toolchain_parts.h"
#include "worker/build/logged_sandbox.h"
#include "worker/store/layer_exchange.h"
#include "worker/toolchain/download.h"
#include "worker/toolchain/retry.h"

namespace wheelfarm {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kToolDirectory = "/wheelfarm/tools";
constexpr const char* kEntry = "/wheelfarm/entry";
constexpr const char* kMirror = "/wheelfarm/mirror";
constexpr const char* kArchiveName = "layer.tar.zst";
// Nobody is there to answer, and the sandbox has no other user for apt to become.
constexpr const char* kAptSettings = R"(APT::Sandbox::User "root"; APT::Get::Assume-Yes "true";
APT::Install-Recommends "false"; APT::Keep-Downloaded-Packages "false"; Acquire::Retries "2"; Dpkg::Use-Pty "false";
APT::Update::Error-Mode "any";
)";

// Runs a step that downloads, and marks its failure if another try may do better.
absl::Status RunOnline(LoggedSandbox& sandbox, const Step& step, const Environment& environment, std::string& output) {
  output.clear();
  absl::Status status = sandbox.Run(step, environment, &output);
  // An old apt calls this a warning, and exits with 0.
  if (status.ok() && absl::StrContains(output, "Some index files failed to download")) {
    if (const std::string line = FindTransientErrorLine(output); !line.empty()) status = BuildFailure(line);
  }
  if (!IsBuildFailure(status) || absl::StrContains(status.message(), " step was stopped: ")) return status;
  const std::string line = FindTransientErrorLine(output);
  if (line.empty()) return status;
  // Then the "Bad Gateway" was the sandbox's own proxy's.
  if (!sandbox.has_downloaded())
    return BuildFailure(absl::StrCat(status.message(), " (no server was reached; see 'download refused' in the log)"));
  return MarkTransient(BuildFailure(line));
}

// The copies on the mirrors, and then the image itself. A name with no registry is Docker Hub's.
Words CopiesOfImage(const WorkerConfig& config, const std::string& image) {
  static const RE2 kHasRegistry("([^/]*[.:][^/]*|localhost)/.*");
  Words copies = config.WithMirrors(image);
  if (RE2::FullMatch(image, kHasRegistry)) return copies;
  const Words more = config.WithMirrors((absl::StrContains(image, '/') ? "docker.io/" : "docker.io/library/") + image);
  copies.insert(copies.end() - 1, more.begin(), more.end() - 1);
  return copies;
}

// One try at making a layer's directory. All the work is done in sandboxes over the worker's own system, where the
// directory has the path that builds will see it at.
class Workshop {
 public:
  Workshop(const AttemptContext& context, const v1::Layer& layer, Shelf::Bench bench)
      : context_(context),
        layer_(layer),
        bench_(std::move(bench)),
        inside_(absl::StrCat(kPartDirectory, "/", layer.part())),
        layout_(context.setup.layout) {
    layout_.scratch = bench_.path() / "scratch";
    layout_.input = bench_.path() / "input";
    layout_.writable[kPartDirectory] = bench_.path() / "parts";
    layout_.environment["PATH"] = absl::StrCat(kToolDirectory, ":", kSearchPath);
    for (const char* tool : {"micromamba", "skopeo", "umoci"}) {
      if (const fs::path path = FindProgram(tool); !path.empty())
        layout_.read_only[fs::path(kToolDirectory) / tool] = path;
    }
  }

  absl::StatusOr<Shelf::Item> Unpack(const std::string& sha256) {
    RETURN_IF_ERROR(MakeDirectories(directory()));
    RETURN_IF_ERROR(MakeDirectories(layout_.input));
    RETURN_IF_ERROR(DownloadLayer(context_, sha256, layout_.input / kArchiveName));
    const absl::Status status = Run({"tar", "--extract", "--use-compress-program=zstd", "--no-same-owner",
                                     "--preserve-permissions", "--file", Input(kArchiveName), "-C", inside_});
    if (IsBuildFailure(status)) return absl::InternalError(status.message());
    RETURN_IF_ERROR(status);
    return context_.setup.shelf.Put(Shelf::MadeFrom(sha256), directory());
  }

  // `pinned` is the image that an earlier copy of the layer was made from, if there was one.
  absl::StatusOr<Shelf::Item> Prepare(const v1::Origin& origin, const std::string& pinned) {
    RETURN_IF_ERROR(MakeDirectories(directory().parent_path()));
    RETURN_IF_ERROR(MakeDirectories(layout_.input));
    v1::StoredLayer stored;
    ASSIGN_OR_RETURN(*stored.mutable_origin(), Fill(origin, pinned));
    if (!layer_.setup().empty()) RETURN_IF_ERROR(RunSetup());
    RETURN_IF_ERROR(
        Run(Script("finish_layer.sh", {layer_.part(), inside_, absl::StrCat(kOutputDirectory, "/", kArchiveName)})));
    const fs::path archive = layout_.output() / kArchiveName;
    ASSIGN_OR_RETURN(*stored.mutable_sha256(), DigestOfFile(archive));
    ASSIGN_OR_RETURN(Shelf::Item item, context_.setup.shelf.Put(Shelf::MadeFrom(stored.sha256()), directory()));
    stored.set_key(layer_.key());
    stored.set_part(layer_.part());
    stored.set_version(layer_.version());
    stored.set_cuda(layer_.cuda());
    stored.set_from_folder(origin.has_folder());
    KeepLayers(context_, {{stored, archive}});
    return item;
  }

 private:
  fs::path directory() const { return bench_.path() / "parts" / layer_.part(); }

  Step StepOf(const Words& argv, NetworkPolicy network) const {
    return {layer_.part() == "source" ? "source" : "toolchain", argv, network};
  }

  absl::Status Run(const Words& argv) const {
    ASSIGN_OR_RETURN(const std::unique_ptr<LoggedSandbox> sandbox, LoggedSandbox::ForPreparing(context_, layout_));
    return sandbox->Run(StepOf(argv, NetworkPolicy::kNowhere));
  }

  // Runs the command for each copy until one works, and goes round again for those whose fault may pass. Returns what
  // it printed.
  absl::StatusOr<std::string> RunForCopies(Words copies, absl::FunctionRef<Words(const std::string&)> command) const {
    std::string output;
    RETURN_IF_ERROR(OutlastPassingFaults(context_, [&]() -> absl::Status {
      absl::Status failure;
      for (const std::string& copy : std::exchange(copies, {})) {
        RETURN_IF_ERROR(RemoveTree(directory()));
        ASSIGN_OR_RETURN(const std::unique_ptr<LoggedSandbox> sandbox, LoggedSandbox::ForPreparing(context_, layout_));
        if (layout_.writable.contains(kMirror)) sandbox->WatchDisk(layout_.writable.at(kMirror));
        absl::Status status = RunOnline(*sandbox, StepOf(command(copy), NetworkPolicy::kPublicWeb), {}, output);
        if (!IsBuildFailure(status)) return status;
        if (IsTransient(status)) copies.push_back(copy);
        if (IsTransient(status) || !IsTransient(failure)) failure = std::move(status);
      }
      return failure;
    }));
    return output;
  }

  // These return where the contents came from.
  absl::StatusOr<std::string> Fill(const v1::Origin& origin, const std::string& pinned) {
    if (origin.has_download()) return FromDownload(origin.download());
    if (origin.has_conda()) return FromConda(origin.conda());
    if (origin.has_image()) return FromImage(pinned.empty() ? origin.image() : pinned);
    if (origin.has_folder()) return FromFolder(origin.folder());
    return FromGit(origin.git());
  }

  absl::StatusOr<std::string> FromDownload(const v1::Origin::Download& download) const {
    ASSIGN_OR_RETURN(const Downloaded downloaded, DownloadPart(context_, download, layout_.input));
    Words argv = Script("unpack_part.sh", {layer_.part(), inside_});
    for (const fs::path& file : downloaded.files) argv.push_back(Input(file.filename().string()));
    RETURN_IF_ERROR(Run(argv));
    return downloaded.url;
  }

  absl::StatusOr<std::string> FromConda(const v1::Origin::Conda& conda) const {
    Words variables = {"env"};
    Words packages;
    for (absl::string_view word : conda.packages()) {
      if (absl::ConsumePrefix(&word, kCondaGlibc)) {
        variables.push_back(absl::StrCat("CONDA_OVERRIDE_GLIBC=", word));
      } else {
        packages.emplace_back(word);
      }
    }
    // With --quiet it would not even say why it failed.
    const auto command = [&](const std::string& channel) {
      Words argv = variables;
      argv.insert(argv.end(), {"micromamba", "create", "--yes", "--no-rc", "--root-prefix=/build/mamba",
                               "--override-channels", "--channel", channel, "--prefix", inside_});
      argv.insert(argv.end(), packages.begin(), packages.end());
      return argv;
    };
    RETURN_IF_ERROR(RunForCopies(context_.setup.config.WithMirrors("conda-forge"), command).status());
    return "conda-forge's " + absl::StrJoin(packages, " ");
  }

  absl::StatusOr<std::string> FromImage(const std::string& image) const {
    static const RE2 kDigest(R"((?m)^digest=(sha256:\w+)$)", RE2::Latin1);
    const auto command = [&](const std::string& copy) { return Script("pull_image.sh", {inside_, copy}); };
    ASSIGN_OR_RETURN(const std::string output, RunForCopies(CopiesOfImage(context_.setup.config, image), command));
    std::string digest;
    RE2::PartialMatch(output, kDigest, &digest);
    return absl::StrCat(image.substr(0, image.find('@')), "@", digest);
  }

  absl::StatusOr<std::string> FromFolder(const std::string& name) {
    const fs::path entry = context_.setup.config.parts / fs::path(name).filename();
    if (context_.setup.config.parts.empty() || !PathExists(entry))
      return absl::InternalError("the parts folder no longer has " + name);
    layout_.read_only[kEntry] = entry;
    RETURN_IF_ERROR(Run(PathExists(entry / "oci-layout") ? Script("pull_image.sh", {inside_, kEntry})
                                                         : Script("unpack_part.sh", {layer_.part(), inside_, kEntry})));
    return entry.string();
  }

  absl::StatusOr<std::string> FromGit(const v1::Origin::Git& git) {
    const Shelf& shelf = context_.setup.shelf;
    const std::string digest = Shelf::MadeFrom(Sha256Hex(git.url()));
    ASSIGN_OR_RETURN(const Fd turn, shelf.AwaitTurn(digest, context_.stop));
    RETURN_IF_ERROR(MakeDirectories(bench_.path() / "mirror"));
    ASSIGN_OR_RETURN(const Shelf::Item mirror, shelf.Put(digest, bench_.path() / "mirror"));
    layout_.writable[kMirror] = mirror.path;
    const auto command = [&](const std::string& url) {
      return Script("mirror_source.sh", {kMirror, inside_, url, git.ref()});
    };
    absl::Status status = RunForCopies(context_.setup.config.WithMirrors(git.url()), command).status();
    layout_.writable.erase(kMirror);
    status.Update(shelf.Measure(mirror));
    RETURN_IF_ERROR(status);
    return absl::StrCat(git.url(), " at ", git.ref());
  }

  absl::Status RunSetup() const {
    SandboxLayout layout = context_.setup.layout;
    layout.root = directory();
    layout.as_root = true;
    layout.scratch = bench_.path() / "setup";
    layout.input = layout_.input;
    RETURN_IF_ERROR(WriteFile(layout.input / "apt.conf", kAptSettings));
    ASSIGN_OR_RETURN(const std::unique_ptr<LoggedSandbox> sandbox, LoggedSandbox::ForPreparing(context_, layout));
    const Environment environment = {{"PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
                                     {"USER", "root"},
                                     {"APT_CONFIG", Input("apt.conf")},
                                     {"DEBIAN_FRONTEND", "noninteractive"}};
    std::string output;
    for (const std::string& command : layer_.setup()) {
      const Step step = StepOf({"/bin/sh", "-ec", command}, NetworkPolicy::kPublicWeb);
      RETURN_IF_ERROR(OutlastPassingFaults(context_, [&] { return RunOnline(*sandbox, step, environment, output); }));
    }
    return absl::OkStatus();
  }

  const AttemptContext& context_;
  const v1::Layer& layer_;
  const Shelf::Bench bench_;
  const std::string inside_;
  SandboxLayout layout_;
};

absl::StatusOr<Shelf::Item> TakeFromFarm(const AttemptContext& context, const v1::Layer& layer,
                                         const std::string& sha256) {
  const Shelf& shelf = context.setup.shelf;
  if (!IsSha256Hex(sha256)) return absl::NotFoundError("the farm has no such layer");
  ASSIGN_OR_RETURN(const Fd turn, shelf.AwaitTurn(sha256, context.stop));
  if (std::optional<Shelf::Item> item = shelf.Take(Shelf::MadeFrom(sha256))) return *std::move(item);
  context.log.Note("downloading " + PartTitle(layer.part(), layer.version()) + " from the farm");
  ASSIGN_OR_RETURN(Shelf::Bench bench, shelf.NewBench());
  return Workshop(context, layer, std::move(bench)).Unpack(sha256);
}

}  // namespace

absl::StatusOr<Shelf::Item> ObtainLayer(const AttemptContext& context, const v1::Layer& layer) {
  const std::string title = PartTitle(layer.part(), layer.version());
  ASSIGN_OR_RETURN(std::vector<v1::StoredLayer> found, FindLayers(context, {layer.key()}));
  const v1::StoredLayer stored = found.empty() ? v1::StoredLayer() : found.front();
  absl::StatusOr<Shelf::Item> item = TakeFromFarm(context, layer, stored.sha256());
  if (item.ok())
    context.log.Note(absl::StrCat(title, " was prepared by job ", stored.job_id(), ", from ", stored.origin()));
  if (!absl::IsNotFound(item.status())) return item;
  if (layer.origins().empty()) return absl::InternalError("the farm no longer has " + title);

  Words failures;
  for (const v1::Origin& origin : layer.origins()) {
    context.log.Note("preparing " + title);
    ASSIGN_OR_RETURN(Shelf::Bench bench, context.setup.shelf.NewBench());
    item = Workshop(context, layer, std::move(bench)).Prepare(origin, stored.origin());
    if (!IsBuildFailure(item.status())) return item;
    // git's own errors have rules of their own.
    if (origin.has_git() && !absl::StrContains(item.status().message(), kTransientErrorNote)) return item;
    // A download's failure names its URLs, and a script's own message needs no preamble.
    const absl::string_view why =
        absl::StripPrefix(item.status().message(), "the toolchain step exited with 1: ERROR: ");
    failures.push_back(absl::StrCat(origin.has_download() || origin.has_git() ? "" : FormatOrigin(origin) + ": ", why));
    if (std::ssize(failures) < layer.origins_size()) context.log.Note("that did not work: " + failures.back());
  }
  return BuildFailure(absl::StrCat("cannot prepare ", title, ": ", absl::StrJoin(failures, "; ")));
}

}  // namespace wheelfarm

#include "worker/toolchain/prepare.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <re2/re2.h>

#include "common/base/digest.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/spec/toolchain_parts.h"
#include "worker/build/logged_sandbox.h"
#include "worker/store/layer_exchange.h"
#include "worker/toolchain/download.h"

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

  absl::Status Run(const Words& argv, Reach reach = Reach::kNowhere, std::string* output = nullptr) const {
    ASSIGN_OR_RETURN(const std::unique_ptr<LoggedSandbox> sandbox, LoggedSandbox::ForPreparing(context_, layout_));
    if (layout_.writable.contains(kMirror)) sandbox->WatchDisk(layout_.writable.at(kMirror));
    return sandbox->Run({layer_.part() == "source" ? "source" : "toolchain", argv, reach}, {}, output);
  }

  // Runs the command for each mirror's copy and then for the original, until one works.
  absl::Status RunForCopies(const std::string& original, absl::FunctionRef<Words(const std::string&)> command,
                            std::string* output = nullptr) const {
    absl::Status status;
    for (const std::string& copy : context_.setup.config.WithMirrors(original)) {
      RETURN_IF_ERROR(RemoveTree(directory()));
      status = Run(command(copy), Reach::kPublicWeb, output);
      if (!IsBuildFailure(status)) break;
    }
    return status;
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
    RETURN_IF_ERROR(RunForCopies("conda-forge", [&](const std::string& channel) {
      Words argv = {"micromamba",          "create",    "--yes", "--quiet",  "--no-rc", "--root-prefix=/build/mamba",
                    "--override-channels", "--channel", channel, "--prefix", inside_};
      argv.insert(argv.end(), conda.packages().begin(), conda.packages().end());
      return argv;
    }));
    return "conda-forge's " + absl::StrJoin(conda.packages(), " ");
  }

  absl::StatusOr<std::string> FromImage(const std::string& image) const {
    static const RE2 kDigest(R"((?m)^digest=(sha256:\w+)$)", RE2::Latin1);
    std::string output;
    RETURN_IF_ERROR(RunForCopies(
        image,
        [&](const std::string& copy) {
          output.clear();
          return Script("pull_image.sh", {inside_, copy});
        },
        &output));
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
    absl::Status status = RunForCopies(git.url(), [&](const std::string& url) {
      return Script("mirror_source.sh", {kMirror, inside_, url, git.ref()});
    });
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
    for (const std::string& command : layer_.setup()) {
      RETURN_IF_ERROR(sandbox->Run({"toolchain", {"/bin/sh", "-ec", command}, Reach::kPublicWeb}, environment));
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
    if (!IsBuildFailure(item.status()) || origin.has_git()) return item;
    // A download's failure names its URLs, and a script's own message needs no preamble.
    const absl::string_view why =
        absl::StripPrefix(item.status().message(), "the toolchain step exited with 1: ERROR: ");
    failures.push_back(absl::StrCat(origin.has_download() ? "" : OriginInWords(origin) + ": ", why));
    if (std::ssize(failures) < layer.origins_size()) context.log.Note("that did not work: " + failures.back());
  }
  return BuildFailure(absl::StrCat("cannot prepare ", title, ": ", absl::StrJoin(failures, "; ")));
}

}  // namespace wheelfarm

#include "worker/doctor.h"

#include <absl/algorithm/container.h>
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <dlfcn.h>
#include <unistd.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/machine/probe.h"
#include "common/spec/toolchain_parts.h"
#include "worker/local_store/parts_folder.h"
#include "worker/sandbox/gpu_access.h"
#include "worker/sandbox/sandbox.h"
#include "worker/toolchain/download.h"
#include "worker/toolchain/probe.h"

namespace wheelfarm {
namespace {

constexpr const char* kOk = "ok";
constexpr const char* kLimited = "limited";
constexpr const char* kMissing = "missing";

struct Program {
  const char* name;
  const char* package;
  const char* purpose;
  bool essential;
};

constexpr std::array<Program, 9> kPrograms = {
    {{"tar", "tar", "layers", true},
     {"zstd", "zstd", "layers", true},
     {"git", "git", "TensorFlow's source", true},
     {"skopeo", "skopeo", "roots from images", false},
     {"umoci", "umoci", "roots from images", false},
     {"xz", "xz-utils", "NVIDIA's archives", false},
     {"perl", "perl", "the installers of CUDA 10.0 and older", false},
     {"unzip", "unzip", "the installers of Bazel 0.15 and older", false},
     {"micromamba", "", "compilers and old Pythons from conda-forge, and so for the oldest glibc", false}}};

class Doctor {
 public:
  Doctor(const WorkerSetup& setup, const v1::Worker& worker, const CancellationToken& stop)
      : setup_(setup), worker_(worker), stop_(stop) {}

  void Add(absl::string_view subject, const char* verdict, absl::string_view detail) {
    v1::WorkerCheck::Item& item = *check.add_items();
    item.set_subject(std::string(subject));
    item.set_verdict(verdict);
    item.set_detail(std::string(detail));
  }

  void CheckSandbox() {
    const fs::path scratch = SystemTempDirectory() / ("wheelfarm-check-" + RandomHex(8));
    const absl::Cleanup remove = [&] { RemoveTree(scratch).IgnoreError(); };
    SandboxLayout layout = setup_.layout;
    layout.scratch = scratch;
    const absl::Status started =
        Sandbox::Start(layout, {&setup_.control_groups, worker_.machine().memory_mb(), setup_.config.process_limit})
            .status();
    Add("sandbox", started.ok() ? kOk : kMissing,
        started.ok() ? "bubblewrap starts with its own user, processes and network" : started.message());
    for (const std::string& limit : worker_.unenforced()) Add("limits", kLimited, "not on " + limit);
    if (worker_.unenforced().empty()) Add("limits", kOk, "on memory, processes, disk, time, silence and log size");
    if (!started.ok()) return;
    for (const ToolchainDefinition& definition : setup_.config.toolchains) {
      const absl::StatusOr<ProbedToolchain> probed = ProbeToolchain(definition, {}, setup_.layout, scratch, stop_);
      if (!probed.ok()) {
        Add("toolchain", kMissing, probed.status().message());
        continue;
      }
      Add("toolchain", kOk, FormatToolchain(probed->description));
      if (!probed->warning.empty()) Add("toolchain", kLimited, probed->warning);
    }
  }

  void CheckPrograms() {
    std::vector<std::string> found;
    for (const Program& program : kPrograms) {
      if (!FindProgram(program.name).empty()) {
        found.emplace_back(program.name);
        continue;
      }
      Add("programs", program.essential ? kMissing : kLimited,
          absl::StrCat(program.name, " is needed for ", program.purpose, "; ",
                       *program.package == '\0' ? "put it on the worker's PATH"
                                                : absl::StrCat("run 'apt install ", program.package, "'")));
    }
    if (void* library = dlopen("libxml2.so.2", RTLD_LAZY | RTLD_LOCAL)) {
      dlclose(library);
      found.emplace_back("libxml2");
    } else {
      Add("programs", kLimited,
          "libxml2.so.2 is needed for the installers of CUDA 10.1 to 11.3; run 'apt install libxml2'");
    }
    if (!found.empty()) Add("programs", kOk, absl::StrJoin(found, ", "));
  }

  void CheckVerificationTools() {
    Add("qemu", worker_.lacks_qemu() ? kMissing : kOk,
        worker_.lacks_qemu()
            ? "every wheel is run under it; run 'apt install qemu-user-static', or set qemu to a static qemu-x86_64"
            : setup_.config.qemu.string());
    v1::Machine machine;
    if (const absl::Status probed = ProbeVisibleGpus(*setup_.catalog, machine); !probed.ok())
      Add("GPUs", kLimited, probed.message());
    if (worker_.machine().gpus().empty()) return;
    SandboxLayout layout;
    absl::Status driver = MountDriver(layout);
    if (layout.devices.empty()) driver.Update(absl::NotFoundError("/dev has no NVIDIA device"));
    Add("GPUs", driver.ok() ? kOk : kLimited,
        driver.ok() ? "the driver's libraries and devices were found" : driver.message());
  }

  void CheckSourceReachable(const std::string& source) {
    const WorkerConfig& config = setup_.config;
    const std::string route =
        config.downloads.proxy ? "through the proxy at " + config.downloads.proxy->address.ToString() : "with no proxy";
    absl::Status reached;
    for (const std::string& url : config.WithMirrors(source)) {
      reached = TryToReach(url, config);
      if (reached.ok()) return Add("downloads", kOk, "TensorFlow's source can be reached " + route);
    }
    Add("downloads", kLimited,
        absl::StrCat(source, " cannot be reached ", route, " (", reached.message(),
                     "); set proxy or a [[mirror]] in the worker's config"));
  }

  void CheckDownloads() {
    const WorkerConfig& config = setup_.config;
    if (config.ca_file.empty())
      Add("downloads", kLimited,
          "there are no certificates for https; run 'apt install ca-certificates', or set ca_file");
    if (!config.download_toolchains)
      Add("downloads", kLimited,
          "download_toolchains is off, so toolchains come only from the farm and the parts folder");
    if (const Project* project = setup_.catalog->FindProject(kDefaultProject)) CheckSourceReachable(project->git);
    for (const fs::path& entry : ListOrEmpty(config.parts)) {
      const std::optional<v1::Layer> layer = FolderLayer(entry);
      if (!layer) continue;
      const std::string name = entry.filename();
      if (access(entry.c_str(), R_OK) != 0) {
        Add("parts", kMissing, name + " cannot be read; let the worker's user read it");
      } else if (layer->part() == layer_part::kRoot) {
        Add("parts", kLimited,
            name + " can only be a catalog toolchain's folder; if it is a part, name it PART-VERSION");
      } else {
        Add("parts", kOk,
            absl::StrCat(name, " is ", PartTitle(layer->part(), layer->version()),
                         layer->cuda().empty() ? "" : " for CUDA ", layer->cuda()));
      }
    }
  }

  void CheckResources(const v1::Needs& needs) {
    fs::path directory = setup_.work_directory;
    while (!PathExists(directory)) directory = directory.parent_path();
    if (access(directory.c_str(), W_OK) != 0)
      Add("state", kMissing, directory.string() + " cannot be written; give --state a directory of this user's");
    const auto compare = [&](const char* subject, int64_t has_mb, int64_t needs_mb, const char* fix) {
      Add(subject, has_mb >= needs_mb ? kOk : kLimited,
          absl::StrCat(has_mb, " MB, and TensorFlow needs ", needs_mb, has_mb >= needs_mb ? "" : fix));
    };
    compare("free disk", FreeDiskMb(directory), needs.disk_mb(), "; give --state a larger volume");
    compare("memory", worker_.machine().memory_mb(), needs.memory_mb(), "; use a larger machine, or raise memory_mb");
  }

  v1::WorkerCheck check;

 private:
  const WorkerSetup& setup_;
  const v1::Worker& worker_;
  const CancellationToken& stop_;
};

}  // namespace

v1::WorkerCheck CheckWorker(const WorkerSetup& setup, const absl::Status* coordinator, const CancellationToken& stop) {
  const v1::Worker worker = DescribeWorker(setup);
  Doctor doctor(setup, worker, stop);
  doctor.CheckSandbox();
  doctor.CheckPrograms();
  doctor.CheckVerificationTools();
  doctor.CheckDownloads();
  if (const Project* project = setup.catalog->FindProject(kDefaultProject)) doctor.CheckResources(project->needs);
  if (coordinator != nullptr) {
    doctor.Add("coordinator", coordinator->ok() ? kOk : kMissing,
               coordinator->ok() ? "it answers, and takes the token" : coordinator->message());
  }
  doctor.check.set_can_work(
      absl::c_none_of(doctor.check.items(), [](const auto& item) { return item.verdict() == kMissing; }));
  return doctor.check;
}

}  // namespace wheelfarm

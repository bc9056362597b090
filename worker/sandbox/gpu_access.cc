#include "worker/sandbox/gpu_access.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <re2/re2.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/base/process.h"
#include "common/base/status.h"
#include "common/machine/probe.h"

namespace wheelfarm {
namespace {

constexpr absl::Duration kToolTimeout = absl::Seconds(30);
// Under WSL2, libcuda finds the GPU through libdxcore and this device, and loads the real driver from this directory.
constexpr const char* kWslDevice = "/dev/dxg";
constexpr const char* kWslDrivers = "/usr/lib/wsl/drivers";

// An abstract socket needs no directory that all users can write, and is released when its process ends.
absl::StatusOr<Fd> TryLockGpu(const v1::Gpu& gpu) {
  Fd lock(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  const std::size_t size = ("wheelfarm-gpu-" + gpu.id()).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  if (bind(lock.get(), reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + size) == 0)
    return lock;
  return errno == EADDRINUSE ? absl::UnavailableError("it is busy") : SystemError(errno, "cannot hold a GPU");
}

// Returns the directories in the order in which the loader would search them.
std::vector<fs::path> LibraryDirectories() {
  static const RE2 kCached(R"(libcuda\.so\.1 \([^)]*x86-64[^)]*\) => (/.*)/)");
  const std::vector<std::string> named = absl::StrSplit(GetEnv("LD_LIBRARY_PATH"), ':', absl::SkipEmpty());
  std::vector<fs::path> directories(named.begin(), named.end());
  const std::string cache = RunAndCapture({"/sbin/ldconfig", "-p"}, kToolTimeout).value_or(ProcessOutput()).text;
  re2::StringPiece rest(cache);
  for (std::string directory; RE2::FindAndConsume(&rest, kCached, &directory);) directories.emplace_back(directory);
  return directories;
}

// A toolkit has a stub that does nothing, and may have a copy for another kernel module.
bool HasDriver(const fs::path& directory) {
  std::error_code error;
  const fs::path real = fs::canonical(directory / "libcuda.so.1", error);
  return !error && absl::c_none_of(real, [](const fs::path& part) { return part == "stubs" || part == "compat"; });
}

}  // namespace

absl::Status ProbeVisibleGpus(const Catalog& catalog, v1::Machine& machine) {
  RETURN_IF_ERROR(ProbeGpus(catalog, machine));
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe): nothing sets any.
  if (visible == nullptr) return absl::OkStatus();
  const std::vector<std::string> names = absl::StrSplit(visible, absl::ByAnyChar(", "), absl::SkipEmpty());
  const auto all = std::move(*machine.mutable_gpus());
  machine.clear_gpus();
  // CUDA counts from the fastest GPU, and nvidia-smi and Slurm by place on the bus.
  const auto is_number = [](const std::string& name) { return absl::ascii_isdigit(name.front()); };
  const bool are_alike = absl::c_all_of(all, [&](const v1::Gpu& gpu) { return gpu.name() == all[0].name(); });
  if (!are_alike && std::ssize(names) < all.size() && absl::c_any_of(names, is_number) &&
      GetEnv("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" && GetEnv("SLURM_JOB_ID").empty()) {
    return absl::InvalidArgumentError(
        "the GPUs differ, so CUDA and nvidia-smi may number them differently; give CUDA_VISIBLE_DEVICES their UUIDs, "
        "or set CUDA_DEVICE_ORDER=PCI_BUS_ID");
  }
  for (int index = 0; index < all.size(); ++index) {
    const auto matches = [&](const std::string& name) {
      return absl::StartsWith(name, "GPU-") ? absl::StartsWith(all[index].id(), name) : name == std::to_string(index);
    };
    if (absl::c_any_of(names, matches)) *machine.add_gpus() = all[index];
  }
  return absl::OkStatus();
}

absl::StatusOr<LockedGpu> LockGpu(const std::vector<v1::Gpu>& gpus, const CancellationToken& stop) {
  do {
    for (const v1::Gpu& gpu : gpus) {
      absl::StatusOr<Fd> lock = TryLockGpu(gpu);
      if (lock.ok()) return LockedGpu{gpu, *std::move(lock)};
      if (!absl::IsUnavailable(lock.status())) return lock.status();
    }
  } while (!stop.Wait(absl::Milliseconds(200)));
  return absl::CancelledError("stopped");
}

absl::Status MountDriver(SandboxLayout& layout) {
  static const RE2 kLibraries(
      R"(lib(cuda|nvidia-(ptxjitcompiler|nvvm\d*|ml|gpucomp|fatbinaryloader))\.so\.[\d.]+|libdxcore\.so)");
  const std::vector<fs::path> directories = LibraryDirectories();
  const auto directory = absl::c_find_if(directories, HasDriver);
  if (directory == directories.end())
    return absl::NotFoundError("the driver's libcuda.so.1 is neither in the loader's cache nor on LD_LIBRARY_PATH");
  // Debian keeps the libraries in a directory of their own, and only links to some where the loader looks.
  std::error_code error;
  for (const fs::path& place : {*directory, fs::canonical(*directory / "libcuda.so.1", error).parent_path()}) {
    for (const fs::path& path : ListOrEmpty(place)) {
      if (RE2::FullMatch(path.filename().string(), kLibraries) && PathExists(path))
        layout.read_only.emplace(kDriverDirectory / path.filename(), fs::canonical(path, error));
    }
  }
  // The program that makes this file on demand is setuid, so it cannot work in a sandbox.
  if (!PathExists("/dev/nvidia-uvm")) RunAndCapture({"nvidia-modprobe", "-u", "-c=0"}, kToolTimeout).IgnoreError();
  for (const fs::path& path : ListOrEmpty("/dev")) {
    if (absl::StartsWith(path.filename().string(), "nvidia") || path == kWslDevice) layout.devices.push_back(path);
  }
  if (PathExists(kWslDrivers)) layout.read_only[kWslDrivers] = kWslDrivers;
  layout.read_only["/sys"] = "/sys";
  return absl::OkStatus();
}

}  // namespace wheelfarm

#include "worker/verify/gpu_check.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/identity.h"
#include "common/spec/resources.h"
#include "worker/sandbox/gpu_access.h"
#include "worker/verify/check_scripts.h"
#include "worker/verify/install.h"

namespace wheelfarm {
namespace {

Environment GpuEnvironment(const ResolvedToolchain& resolved, const v1::Gpu& gpu) {
  Environment environment = {
      // The driver comes first, since some images have the loader take the toolkit's stub for it.
      {"LD_LIBRARY_PATH", kDriverDirectory + CudaLibraryPath(resolved)},
      {"CUDA_VISIBLE_DEVICES", gpu.id()},
      {"CUDA_DEVICE_ORDER", "PCI_BUS_ID"},
      // Otherwise PTX would hide that machine code is missing.
      {"CUDA_DISABLE_PTX_JIT", "1"},
      {"CUDA_CACHE_DISABLE", "1"},
      {"TF_FORCE_GPU_ALLOW_GROWTH", "true"}};
  if (!resolved.cuda.empty()) environment["XLA_FLAGS"] = "--xla_gpu_cuda_data_dir=" + resolved.cuda;
  return environment;
}

// Returns the line that shows a fault of the machine or the toolchain, which any wheel would hit, or an empty string.
std::string FindMachineFault(const std::string& output, bool cuda_from_pip, bool may_quote) {
  // A library that cannot get memory for its handle says only that it is not initialised.
  static const RE2 kFault(
      R"((?im)^(.{0,300}(driver version is insufficient|out.of.memory|ALLOC_FAILED|busy or unavailable|)"
      R"(CU(?:BLAS|DNN)_STATUS_NOT_INITIALIZED|uncorrectable ECC).*)$)",
      RE2::Latin1);
  static const RE2 kToolkitFault(
      R"((?im)^(.{0,300}(Cannot dlopen some GPU libraries|Could not (?:dlopen|load dynamic) library 'libcu|)"
      R"(libdevice not found|(?:find|invoke|launch) (?:a suitable )?ptxas).*)$)",
      RE2::Latin1);
  static const RE2 kWheelFault(
      "no kernel image|kernel image is invalid|NO_BINARY_FOR_GPU|JIT compilation was disabled|Loaded runtime CuDNN "
      "library",
      RE2::Latin1);
  std::string line;
  if (RE2::PartialMatch(output, kWheelFault)) return line;
  std::string phrase;
  if (!RE2::PartialMatch(output, kFault, &line, &phrase) && !cuda_from_pip)
    RE2::PartialMatch(output, kToolkitFault, &line, &phrase);
  return PrintableLine(may_quote ? line : phrase, 400);
}

}  // namespace

std::string PublicReason(const v1::Spec& spec, const absl::Status& failure) {
  return HasUploadedCode(spec) ? "it did not install or import; the job's log says why"
                               : std::string(failure.message());
}

absl::StatusOr<std::string> CheckOnGpu(const v1::Spec& spec, const ProbedToolchain& toolchain, bool cuda_from_pip,
                                       const Catalog& catalog, SandboxFactory& sandboxes, const TaskControl& task) {
  v1::Machine machine;
  RETURN_IF_ERROR(ProbeVisibleGpus(catalog, machine));
  const std::vector<v1::Gpu> gpus = MatchingGpus(spec, machine);
  if (gpus.empty()) return absl::NotFoundError("no worker with a GPU for it has checked it yet");
  SandboxLayout layout = toolchain.layout;
  RETURN_IF_ERROR(MountDriver(layout));
  task.log.StartStep(kVerifyStep, "waiting for a GPU");
  ASSIGN_OR_RETURN(const LockedGpu locked, LockGpu(gpus, task.stop));
  ASSIGN_OR_RETURN(const std::unique_ptr<StepSandbox> sandbox, sandboxes.StartForTaskCode(layout, kVerifyStep));
  sandbox->TakeCacheListeners();
  RETURN_IF_ERROR(AsWorkerFault(sandbox->Run({kVerifyStep, {"rm", "-rf", kStubDirectory}})));

  const SmokeRun run(*sandbox, spec, "gpu",
                     GpuEnvironment(cuda_from_pip ? ResolvedToolchain() : toolchain.resolved, locked.gpu));
  const absl::StatusOr<std::string> product = run.Product();
  if (!product.ok() && !IsBuildFailure(product.status())) return product.status();
  const std::string where =
      absl::StrCat(locked.gpu.name(), " (", locked.gpu.capability(), ", driver ", machine.gpu_driver(), ")");
  if (!product.ok() && !ReportedValue(run.output(), "driver").ok())
    return absl::InternalError(absl::StrCat("on ", where, ", ", product.status().message()));
  // The wheel was imported without a GPU, so whatever prevents that here is the machine's fault.
  if (!ReportedValue(run.output(), "imported").ok())
    return absl::InternalError(absl::StrCat("on ", where, ", ", PublicReason(spec, product.status())));
  if (!absl::StartsWith(ReportedValue(run.output(), "driver").value_or(""), kDriverDirectory))
    return absl::InternalError("the toolchain's own libcuda was loaded in place of the driver");
  if (product.ok()) return absl::StrCat(*product, ", on ", where, " with PTX compilation off");
  const std::string fault = FindMachineFault(run.output(), cuda_from_pip, !HasUploadedCode(spec));
  return fault.empty() ? BuildFailure(absl::StrCat("on ", where, ", ", product.status().message()))
                       : absl::InternalError(absl::StrCat("on ", where, ": ", fault));
}

}  // namespace wheelfarm

#include "worker/verify/gpu_check.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <re2/re2.h>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/spec/identity.h"
#include "common/spec/matching_gpus.h"
#include "worker/verify/gpu_access.h"
#include "worker/verify/install.h"
#include "worker/verify/smoke_runner.h"

namespace wheelfarm {
namespace {

Environment GpuEnvironment(const ResolvedToolchain& site, const v1::Gpu& gpu) {
  Environment environment = {
      // The driver comes first, since some images have the loader take the toolkit's stub for it.
      {"LD_LIBRARY_PATH", kDriverDirectory + CudaLibraryPath(site)},
      {"CUDA_VISIBLE_DEVICES", gpu.id()},
      {"CUDA_DEVICE_ORDER", "PCI_BUS_ID"},
      // Otherwise PTX would hide that machine code is missing.
      {"CUDA_DISABLE_PTX_JIT", "1"},
      {"CUDA_CACHE_DISABLE", "1"},
      {"TF_FORCE_GPU_ALLOW_GROWTH", "true"}};
  if (!site.cuda.empty()) environment["XLA_FLAGS"] = "--xla_gpu_cuda_data_dir=" + site.cuda;
  return environment;
}

// Faults of the machine or the toolchain, which would befall any wheel.
std::string MachinesFault(const std::string& output, bool cuda_from_pip, bool may_quote) {
  // A library that cannot get memory for its handle says only that it is not initialised.
  static const RE2 kFault(
      R"((?im)^(.{0,300}(driver version is insufficient|out.of.memory|ALLOC_FAILED|busy or unavailable|)"
      R"(CU(?:BLAS|DNN)_STATUS_NOT_INITIALIZED|uncorrectable ECC).*)$)",
      RE2::Latin1);
  static const RE2 kToolkitsFault(
      R"((?im)^(.{0,300}(Cannot dlopen some GPU libraries|Could not (?:dlopen|load dynamic) library 'libcu|)"
      R"(libdevice not found|(?:find|invoke|launch) (?:a suitable )?ptxas).*)$)",
      RE2::Latin1);
  static const RE2 kWheelsFault(
      "no kernel image|kernel image is invalid|NO_BINARY_FOR_GPU|JIT compilation was disabled|Loaded runtime CuDNN "
      "library",
      RE2::Latin1);
  std::string line;
  if (RE2::PartialMatch(output, kWheelsFault)) return line;
  std::string phrase;
  if (!RE2::PartialMatch(output, kFault, &line, &phrase) && !cuda_from_pip)
    RE2::PartialMatch(output, kToolkitsFault, &line, &phrase);
  return PrintableLine(may_quote ? line : phrase, 400);
}

}  // namespace

std::string PublicReason(const v1::Spec& spec, const absl::Status& failure) {
  return HasUploadedCode(spec) ? "it did not install or import; the job's log says why"
                               : std::string(failure.message());
}

absl::StatusOr<std::string> CheckOnGpu(const AttemptContext& context, const ProbedToolchain& toolchain,
                                       bool cuda_from_pip) {
  const v1::Spec& spec = context.assignment.spec();
  v1::Machine machine;
  RETURN_IF_ERROR(ProbeVisibleGpus(*context.setup.catalog, machine));
  const std::vector<v1::Gpu> gpus = MatchingGpus(spec, machine);
  if (gpus.empty()) return absl::NotFoundError("no worker with a GPU for it has checked it yet");
  SandboxLayout layout = toolchain.layout;
  RETURN_IF_ERROR(ShowDriver(layout));
  context.log.StartStep(kVerifyStep, "waiting for a GPU");
  ASSIGN_OR_RETURN(const HeldGpu held, HoldGpu(gpus, context.stop));
  ASSIGN_OR_RETURN(const std::unique_ptr<LoggedSandbox> sandbox, LoggedSandbox::ForJob(context, layout, kVerifyStep));
  sandbox->TakeCacheListener();
  if (const absl::Status removed = sandbox->Run({kVerifyStep, {"rm", "-rf", kStubDirectory}}); !removed.ok())
    return IsBuildFailure(removed) ? absl::InternalError(removed.message()) : removed;

  const SmokeRun run(*sandbox, spec, "gpu",
                     GpuEnvironment(cuda_from_pip ? ResolvedToolchain() : toolchain.site, held.gpu));
  const absl::StatusOr<std::string> product = run.Product();
  if (!product.ok() && !IsBuildFailure(product.status())) return product.status();
  const std::string where =
      absl::StrCat(held.gpu.name(), " (", held.gpu.capability(), ", driver ", machine.gpu_driver(), ")");
  if (!product.ok() && !Said(run.output(), "driver").ok())
    return absl::InternalError(absl::StrCat("on ", where, ", ", product.status().message()));
  // It has imported without a GPU, so whatever keeps it from that here is the machine's.
  if (!Said(run.output(), "imported").ok())
    return absl::InternalError(absl::StrCat("on ", where, ", ", PublicReason(spec, product.status())));
  if (!absl::StartsWith(Said(run.output(), "driver").value_or(""), kDriverDirectory))
    return absl::InternalError("the toolchain's own libcuda was loaded in place of the driver");
  if (product.ok()) return absl::StrCat(*product, ", on ", where, " with PTX compilation off");
  const std::string fault = MachinesFault(run.output(), cuda_from_pip, !HasUploadedCode(spec));
  return fault.empty() ? BuildFailure(absl::StrCat("on ", where, ", ", product.status().message()))
                       : absl::InternalError(absl::StrCat("on ", where, ": ", fault));
}

}  // namespace wheelfarm

#include "cli/doctor/diagnose.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <csignal>
#include <cstring>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/inspect/compatibility.h"
#include "common/resolver/official.h"
#include "common/spec/cuda_runtime.h"
#include "common/spec/label.h"
#include "common/spec/requirement.h"

namespace wheelfarm {
namespace {

constexpr const char* kCrash = "crash";
constexpr const char* kNoGpu = "no GPU";
constexpr const char* kSlow = "slow";

class Diagnostician {
 public:
  Diagnostician(const InstalledTensorFlow& installed, const Catalog& catalog)
      : installed_(installed), catalog_(catalog), machine_(installed.machine) {}

  absl::StatusOr<Examination> Run() {
    report_.set_package(installed_.package);
    report_.set_version(installed_.version);
    report_.set_python(machine_.python());
    if (!has_computed()) RETURN_IF_ERROR(CheckCpuAndSystem());
    CheckDistributions();
    RETURN_IF_ERROR(CheckGpu());
    if (!has_computed() && !Has(kCrash)) AddOwnWords(kCrash, FormatCrash());
    if (has_computed()) CheckSpeed();
    report_.set_works(!Has(kCrash) && !Has(kNoGpu));
    if (!wants_wheel_) return Examination{report_, std::nullopt};
    v1::Request wanted;
    wanted.set_sample(installed_.project->name == kSampleProject);
    wanted.set_tf(release());
    *wanted.add_machines() = machine_;
    return Examination{report_, wanted};
  }

 private:
  bool has_computed() const { return installed_.stage == "done"; }
  std::string release() const {
    return installed_.version.substr(0, installed_.version.find_first_not_of("0123456789."));
  }

  bool Has(const char* symptom) const {
    return absl::c_any_of(report_.items(), [&](const auto& item) { return item.symptom() == symptom; });
  }

  // Without a `fix`, another wheel is the fix.
  void Add(const char* symptom, const std::string& cause, const std::string& fix = "") {
    v1::DoctorReport::Item& item = *report_.add_items();
    item.set_symptom(symptom);
    item.set_cause(cause);
    item.set_fix(fix);
    wants_wheel_ |= fix.empty();
  }

  // Reports what TensorFlow itself said, for a fault that none of the checks explains.
  void AddOwnWords(const char* symptom, const std::string& what) {
    const v1::Diagnosis& diagnosis = installed_.diagnosis;
    if (diagnosis.cause() != "unknown")
      return Add(symptom, absl::StrCat(what, ". ", diagnosis.summary()), diagnosis.fix());
    Add(symptom, absl::StrCat(what, installed_.last_line.empty() ? "" : ": ", installed_.last_line));
  }

  std::string FormatCrash() const {
    const std::string what = installed_.stage == "numpy"    ? "importing NumPy"
                             : installed_.stage == "import" ? "importing it"
                                                            : "a small computation";
    const char* signal = installed_.exit_status > 128 ? sigdescr_np(installed_.exit_status - 128) : nullptr;
    return signal == nullptr ? what + " fails" : absl::StrCat(what, " ends with the signal '", signal, "'");
  }

  absl::Status CheckCpuAndSystem() {
    v1::Requirements needs = installed_.needs;
    needs.clear_gpu_code();
    // The environment may have libraries of its own, as conda's do. If it has not, the import's error says so.
    needs.clear_lacking_libraries();
    needs.clear_glibcxx();
    ASSIGN_OR_RETURN(const CompatibilityChecker checker, CompatibilityChecker::For(machine_, catalog_));
    const v1::Fitness fitness = checker.Check(needs);
    for (const std::string& reason : fitness.reasons()) Add(kCrash, reason);
    const bool lacks_instructions = installed_.exit_status == 128 + SIGILL ||
                                    absl::StrContains(installed_.last_line, "aren't available on your machine");
    if (!lacks_instructions) return absl::OkStatus();
    if (installed_.stage == "numpy" && installed_.variables.contains("OPENBLAS_CORETYPE")) {
      Add(kCrash, "OPENBLAS_CORETYPE makes NumPy use instructions that this CPU lacks", "unset OPENBLAS_CORETYPE");
    } else if (installed_.stage == "numpy") {
      Add(kCrash, "NumPy itself uses instructions that this CPU lacks", "pip install 'numpy<2.3'");
    } else if (fitness.runs()) {
      v1::Spec spec;
      *spec.mutable_isa() = needs.isa();
      const std::string features = JoinWithAnd(LeadingFeatures(spec, catalog_));
      Add(kCrash, absl::StrCat("it needs ", features.empty() ? "instructions" : features,
                               ", which the CPU does not run although /proc/cpuinfo says so, as under an emulator"));
      machine_.clear_cpu_features();
      machine_.add_cpu_features("sse3");
      machine_.set_name(absl::StrCat("no AVX, Python ", machine_.python(), ", glibc ", machine_.glibc()));
    }
    return absl::OkStatus();
  }

  void CheckDistributions() {
    std::vector<std::string> copies;
    for (const auto& [name, version] : installed_.distributions) {
      if (catalog_.ProjectOfPackage(name) == installed_.project) copies.push_back(name);
    }
    const char* symptom = has_computed() || Has(kCrash) ? "risk" : kCrash;
    if (copies.size() > 1) {
      Add(symptom, JoinWithAnd(copies) + " are all installed, and overwrite each other's files",
          absl::StrCat("pip uninstall ", absl::StrJoin(copies, " "), ", and then install one of them"));
    }
    for (const std::string& limit : DependencyLimits(catalog_, *installed_.project, release(), installed_.needs)) {
      const std::string name = RequirementName(limit);
      const auto found = installed_.distributions.find(name);
      const std::optional<VersionRange> range = VersionRange::Parse(limit.substr(name.size()));
      if (found == installed_.distributions.end() || !range || range->Contains(found->second)) continue;
      Add(symptom, absl::StrCat(name, " ", found->second, " is installed, and this release works only with ", limit),
          "pip install " + ShellQuote(limit));
    }
  }

  absl::Status CheckGpu() {
    const auto visible = installed_.variables.find("CUDA_VISIBLE_DEVICES");
    if (!installed_.driver_problem.empty()) {
      Add(kNoGpu, installed_.driver_problem,
          "restart the machine if the driver was upgraded, or else install it again");
    } else if (machine_.gpus().empty()) {
      Add("note", "nvidia-smi shows no GPU, so the CPU is used", "if there is an NVIDIA GPU, install its driver");
    } else if (installed_.needs.gpu_code().empty()) {
      Add(kNoGpu, "this wheel has no GPU code");
    } else {
      if (visible != installed_.variables.end() && (visible->second.empty() || visible->second.starts_with('-')))
        Add(kNoGpu, "CUDA_VISIBLE_DEVICES hides every GPU", "unset CUDA_VISIBLE_DEVICES");
      CheckCudaLibraries();
      RETURN_IF_ERROR(CheckGpuCode());
      if (has_computed() && installed_.visible_gpus == 0 && !Has(kNoGpu)) AddOwnWords(kNoGpu, "it finds no GPU");
    }
    return absl::OkStatus();
  }

  void CheckCudaLibraries() {
    if (!installed_.missing_libraries.empty()) {
      std::vector<std::string> packages;
      for (const auto& [name, version] : installed_.distributions) {
        if (name.starts_with("nvidia-cuda-runtime") || name.starts_with("nvidia-cudnn-cu"))
          packages.push_back(absl::StrCat(name, " ", version));
      }
      Add(kNoGpu,
          absl::StrCat("it cannot open ", JoinWithAnd(installed_.missing_libraries), ". It was built with CUDA ",
                       installed_.needs.cuda(), " and cuDNN ", installed_.needs.cudnn(), ", and pip has installed ",
                       packages.empty() ? "neither" : JoinWithAnd(packages)));
    }
    if (!installed_.cudnn.empty() && !AcceptsCudnn(installed_.needs.cudnn(), installed_.cudnn)) {
      Add(kCrash, absl::StrCat("it finds cuDNN ", installed_.cudnn, ", and was built with ", installed_.needs.cudnn(),
                               ", so it fails at its first convolution on the GPU"));
    }
  }

  absl::Status CheckGpuCode() {
    v1::Requirements needs;
    *needs.mutable_gpu_code() = installed_.needs.gpu_code();
    needs.set_cuda(installed_.needs.cuda());
    needs.set_cudnn(installed_.cudnn.empty() ? installed_.needs.cudnn() : installed_.cudnn);
    ASSIGN_OR_RETURN(const CompatibilityChecker checker, CompatibilityChecker::For(machine_, catalog_));
    const v1::Fitness fitness = checker.Check(needs);
    for (const std::string& reason : fitness.reasons()) Add(kNoGpu, reason);
    if (fitness.runs() && fitness.gpu_use() == v1::Fitness::PTX)
      Add(kSlow, "it has only PTX for this GPU, which the driver must compile at the first start");
    return absl::OkStatus();
  }

  void CheckSpeed() {
    for (const auto& [name, value] : installed_.variables) {
      if (name == "TF_ENABLE_ONEDNN_OPTS" && value == "0")
        Add(kSlow, name + "=0 turns off the CPU kernels that use this CPU's instructions", "unset " + name);
      if (name.ends_with("_THREADS") && value == "1" && machine_.cores() > 1)
        Add(kSlow, absl::StrCat(name, "=1 limits it to one of ", machine_.cores(), " cores"), "unset " + name);
    }
    std::vector<std::string> unused;
    for (const char* feature : {"avx", "avx2", "fma", "avx512f"}) {
      if (absl::c_linear_search(machine_.cpu_features(), feature) &&
          !absl::c_linear_search(installed_.needs.isa(), feature))
        unused.emplace_back(feature);
    }
    if (unused.empty() || !machine_.gpus().empty()) return;
    Add(kSlow, absl::StrCat("it was not compiled for this CPU's ", JoinWithAnd(unused),
                            ". oneDNN's kernels use them all the same, so measure the gain with 'wheelfarm compare'"));
  }

  const InstalledTensorFlow& installed_;
  const Catalog& catalog_;
  // The machine as Python finds it.
  v1::Machine machine_;
  v1::DoctorReport report_;
  bool wants_wheel_ = false;
};

}  // namespace

absl::StatusOr<Examination> DiagnoseInstallation(const InstalledTensorFlow& installed, const Catalog& catalog) {
  return Diagnostician(installed, catalog).Run();
}

}  // namespace wheelfarm

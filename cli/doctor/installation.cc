#include "cli/doctor/installation.h"

#include <absl/algorithm/container.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <re2/re2.h>

#include <cstdlib>

#include "cli/python_tools/run.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/diagnosis/diagnoser.h"
#include "common/inspect/inspect.h"
#include "common/machine/probe.h"
#include "common/machine/profile.h"
#include "common/spec/cuda_runtime.h"
#include "common/wheel/wheel_file.h"

namespace wheelfarm {
namespace {

std::vector<std::string> ReportedValues(const std::string& output, absl::string_view key) {
  const RE2 line(absl::StrCat("(?m)^doctor ", key, "=(.*)$"), RE2::Latin1);
  std::vector<std::string> values;
  re2::StringPiece rest(output);
  for (std::string value; RE2::FindAndConsume(&rest, line, &value);) values.push_back(value);
  return values;
}

std::string LastReported(const std::string& output, absl::string_view key) {
  const std::vector<std::string> values = ReportedValues(output, key);
  return values.empty() ? "" : values.back();
}

// Returns the .dist-info directory of the first package of the catalog's that Python would find, or an empty path.
fs::path FindDistributions(const std::vector<std::string>& search_path, const Catalog& catalog,
                           InstalledTensorFlow& installed) {
  static const RE2 kDistInfo(R"(([\w.]+)-([\w.+!]+)\.dist-info)");
  fs::path found;
  for (const std::string& directory : search_path) {
    for (const fs::path& entry : ListOrEmpty(directory)) {
      std::string name;
      std::string version;
      if (!RE2::FullMatch(entry.filename().string(), kDistInfo, &name, &version)) continue;
      name = NormalPackageName(name);
      installed.distributions.emplace(name, version);
      const Project* project = catalog.ProjectOfPackage(name);
      if (project == nullptr || !found.empty()) continue;
      std::tie(found, installed.project, installed.package, installed.version) =
          std::tuple(entry, project, name, version);
    }
  }
  return found;
}

void ProbeMachine(const Catalog& catalog, InstalledTensorFlow& installed) {
  installed.machine = ProbeProfileWithoutGpus(catalog);
  installed.machine.set_name("this-machine");
  installed.driver_problem = std::string(ProbeGpus(catalog, installed.machine).message());
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "TF_ENABLE_ONEDNN_OPTS",
                           "OPENBLAS_CORETYPE"}) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets a variable, and an empty one differs from a missing one.
    if (const char* value = std::getenv(name)) installed.variables[name] = PrintableLine(value, 100);
  }
}

absl::Status TryPackage(std::vector<std::string> argv, const Catalog& catalog, const fs::path& scratch,
                        const CancellationToken& stop, InstalledTensorFlow& installed) {
  argv.insert(argv.end(), {"run", installed.project->module});
  const v1::Requirements& needs = installed.needs;
  if (!installed.machine.gpus().empty() && installed.project->shared_cuda && !needs.gpu_code().empty()) {
    const v1::CudaRuntime usual = CudaRuntimeFor(catalog, needs.cuda(), needs.cudnn());
    absl::c_copy(needs.opened_libraries().empty() ? usual.libraries() : needs.opened_libraries(),
                 std::back_inserter(argv));
  }
  ASSIGN_OR_RETURN(const ProcessOutput output, RunUntilStopped(argv, scratch, stop));
  installed.stage = LastReported(output.text, "stage");
  installed.exit_status = output.exit_status;
  installed.missing_libraries = ReportedValues(output.text, "missing");
  if (int number = 0; absl::SimpleAtoi(LastReported(output.text, "cudnn"), &number))
    installed.cudnn = CudnnVersionOf(number);
  if (int count = 0; absl::SimpleAtoi(LastReported(output.text, "gpus"), &count)) installed.visible_gpus = count;
  std::string own_words = output.text;
  RE2::GlobalReplace(&own_words, RE2("(?m)^doctor .*$", RE2::Latin1), "");
  installed.last_line = PrintableLine(LastLine(own_words), 400);

  ASSIGN_OR_RETURN(const DiagnosisRules rules, DiagnosisRules::Load({}));
  ASSIGN_OR_RETURN(const Fd log, OpenFile(scratch / "log", O_RDONLY));
  ASSIGN_OR_RETURN(installed.diagnosis, DiagnoseLogFile(log, rules, stop));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<InstalledTensorFlow> InstalledTensorFlow::Examine(const std::string& python, const Catalog& catalog,
                                                                 const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const ScratchDirectory scratch, ScratchDirectory::Create(SystemTempDirectory()));
  const std::string script = DataDirectory() / "command-scripts/try_tensorflow.py";
  const absl::StatusOr<ProcessOutput> described = RunUntilStopped({python, script, "describe"}, scratch.path(), stop);
  if (stop.cancelled()) return absl::CancelledError("interrupted");
  const std::string text = described.ok() ? described->text : "";
  if (LastReported(text, "python").empty()) {
    return absl::NotFoundError(
        absl::StrCat(Quoted(python), " does not run as a Python (",
                     PrintableLine(described.ok() ? LastLine(text) : described.status().message(), 200),
                     "); activate the environment, or give --python"));
  }
  InstalledTensorFlow installed;
  const fs::path dist_info = FindDistributions(ReportedValues(text, "path"), catalog, installed);
  if (dist_info.empty()) {
    return absl::NotFoundError(absl::StrCat(Quoted(python),
                                            " has no TensorFlow; activate the environment that has, or give "
                                            "--python. 'wheelfarm wheels --for this-machine' says what to install"));
  }
  const absl::StatusOr<v1::Inspection> inspection = InspectInstalled(dist_info, installed.version, catalog, stop);
  if (stop.cancelled()) return absl::CancelledError("interrupted");
  if (!inspection.ok()) {
    return absl::AbortedError(absl::StrCat("the files of ", installed.package, " are damaged or missing (",
                                           inspection.status().message(), "); uninstall it, and install it again"));
  }
  installed.needs = inspection->requirements();
  ProbeMachine(catalog, installed);
  installed.machine.set_python(LastReported(text, "python"));
  installed.needs.set_python(installed.machine.python());
  RETURN_IF_ERROR(TryPackage({python, script}, catalog, scratch.path(), stop, installed));
  return installed;
}

}  // namespace wheelfarm

// The commands that work on this machine: plan, probe, explain, inspect, compare and doctor.
#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <iostream>

#include "cli/commands/commands.h"
#include "cli/commands/shared_flags.h"
#include "cli/compare/compare.h"
#include "cli/doctor/diagnose.h"
#include "cli/output/format_farm.h"
#include "cli/output/format_inspection.h"
#include "cli/request/planner.h"
#include "cli/request/request_reader.h"
#include "cli/request/user_files.h"
#include "cli/workflow/delivery.h"
#include "cli/workflow/recommendation.h"
#include "cli/workflow/submission.h"
#include "common/base/json.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/diagnosis/diagnoser.h"
#include "common/inspect/compatibility.h"
#include "common/inspect/inspect.h"
#include "common/machine/profile.h"

namespace wheelfarm {
namespace {

// Adds a flag that names one file each time that it is given.
void AddFilesFlag(CLI::App& app, const char* name, std::vector<fs::path>& files, const char* help) {
  const auto set = [&files](const std::vector<std::string>& names) { files.assign(names.begin(), names.end()); };
  app.add_option_function<std::vector<std::string>>(name, set, help)->type_name("FILE")->allow_extra_args(false);
}

struct PlanFlags {
  RequestArgs request;
  std::vector<fs::path> catalogs;

  void Declare(CLI::App& app) {
    AddRequestFlags(app, request);
    AddFilesFlag(app, "--catalog", catalogs, "Add a catalog file to this machine's catalog, for this plan only");
  }
};

absl::Status RunPlan(const PlanFlags& flags, const CommandContext& context) {
  return PrintPlan(flags.request, Planner(context.settings, flags.catalogs, context.stop), context.printer);
}

struct ProbeFlags {
  std::string output_file;

  void Declare(CLI::App& app) {
    app.add_option("-o,--output", output_file, "Where to write it (default: standard output)")->type_name("FILE");
  }
};

absl::Status RunProbe(const ProbeFlags& flags, const CommandContext& context) {
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  ASSIGN_OR_RETURN(const v1::Machine machine, ProbeProfile(catalog));
  const std::string text = context.printer.json() ? Json(machine) : FormatProfile(machine);
  if (flags.output_file.empty()) {
    std::cout << text;
  } else if (const absl::Status status = WriteFileAtomically(fs::absolute(flags.output_file), text); !status.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(status.message(), "; give -o a file that can be written"));
  }
  return absl::OkStatus();
}

struct ExplainFlags {
  std::string log;
  std::vector<fs::path> rules;

  void Declare(CLI::App& app) {
    AddPositional(app, "LOG", log, "A file, a job id, or - for standard input");
    AddFilesFlag(app, "--rules", rules, "More diagnosis rules");
  }
};

// Returns the log of the job's last attempt, in a file that has no name.
absl::StatusOr<Fd> DownloadLog(int64_t job_id, const CommandContext& context) {
  ASSIGN_OR_RETURN(const FarmSession farm, FarmSession::Open(context.settings, context.stop));
  ASSIGN_OR_RETURN(const TempFile file, TempFile::Create(SystemTempDirectory(), 0600));
  v1::ReadLogRequest request;
  request.set_job_id(job_id);
  RETURN_IF_ERROR(
      farm.client().ReadLog(request, [&](const v1::LogChunk& chunk) { return WriteAll(file.fd(), chunk.data()); }));
  return OpenFile(file.path(), O_RDONLY);
}

absl::Status RunExplain(const ExplainFlags& flags, const CommandContext& context) {
  const auto unreadable = [](const absl::Status& status) {
    return absl::InvalidArgumentError(
        absl::StrCat(status.message(), "; name a build's log or a job's id, or - for standard input"));
  };
  const absl::StatusOr<int64_t> job_id = ParseJobArgument(flags.log);
  const bool is_job = job_id.ok() && !PathExists(flags.log);
  const absl::StatusOr<Fd> log = is_job             ? DownloadLog(*job_id, context)
                                 : flags.log == "-" ? Fd(dup(STDIN_FILENO))
                                                    : OpenFile(flags.log, O_RDONLY);
  if (!log.ok()) return is_job ? log.status() : unreadable(log.status());
  ASSIGN_OR_RETURN(const DiagnosisRules rules, DiagnosisRules::Load(flags.rules));
  absl::StatusOr<v1::Diagnosis> diagnosis = DiagnoseLogFile(*log, rules, context.stop);
  if (!diagnosis.ok()) return context.stop.cancelled() ? diagnosis.status() : unreadable(diagnosis.status());
  if (is_job) InsertJobId(*job_id, *diagnosis);
  context.printer.Print(*diagnosis, FormatDiagnosis(*diagnosis));
  return absl::OkStatus();
}

struct InspectFlags {
  std::string file;
  RequestArgs machines;

  void Declare(CLI::App& app) {
    AddPositional(app, "FILE", file, "A .whl or .so file, or the id of a wheel in the farm");
    AddMachineFlag(app, machines, "Say whether it will run there, and exit with 1 if not");
  }
};

// A profile does not list a machine's libraries, but on this machine they can be looked for.
v1::Requirements WithoutInstalledLibraries(v1::Requirements needs) {
  if (needs.lacking_libraries().empty() && needs.cuda_libraries().empty()) return needs;
  const std::string cache = RunAndCapture({"/sbin/ldconfig", "-p"}, absl::Seconds(10)).value_or(ProcessOutput()).text;
  std::vector<std::string> directories = absl::StrSplit(GetEnv("LD_LIBRARY_PATH"), ':', absl::SkipEmpty());
  if (const std::string conda = GetEnv("CONDA_PREFIX"); !conda.empty()) directories.push_back(conda + "/lib");
  const auto is_installed = [&](const std::string& name) {
    return absl::StrContains(cache, "\t" + name + " (") ||
           absl::c_any_of(directories,
                          [&](const std::string& directory) { return PathExists(fs::path(directory) / name); });
  };
  for (auto* names : {needs.mutable_lacking_libraries(), needs.mutable_cuda_libraries()})
    names->erase(std::remove_if(names->begin(), names->end(), is_installed), names->end());
  return needs;
}

absl::Status RunInspect(const InspectFlags& flags, const CommandContext& context) {
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  ASSIGN_OR_RETURN(v1::Request request, RequestReader().Read(flags.machines));
  if (!request.machine_names().empty()) {
    ASSIGN_OR_RETURN(const FarmSession farm, FarmSession::Open(context.settings, context.stop));
    RETURN_IF_ERROR(FetchNamedMachines(farm.client(), request));
  }
  std::vector<CompatibilityChecker> checkers;
  for (const v1::Machine& machine : request.machines()) {
    ASSIGN_OR_RETURN(CompatibilityChecker checker, CompatibilityChecker::For(machine, catalog));
    checkers.push_back(std::move(checker));
  }
  ASSIGN_OR_RETURN(const ScratchDirectory scratch, ScratchDirectory::Create(SystemTempDirectory()));
  ASSIGN_OR_RETURN(const fs::path file,
                   FindOrDownloadWheel(flags.file, scratch.path(), context.settings, context.stop));
  absl::StatusOr<v1::Inspection> inspection = InspectFile(file, catalog, SystemTempDirectory(), context.stop);
  if (absl::IsResourceExhausted(inspection.status())) {
    return absl::InternalError(
        absl::StrCat(inspection.status().message(), "; set TMPDIR to a directory with more free space"));
  }
  if (!inspection.ok() && !context.stop.cancelled()) {
    return absl::InvalidArgumentError(
        absl::StrCat(flags.file, " is ", inspection.status().message(), "; name a whole .whl or .so file"));
  }
  RETURN_IF_ERROR(inspection.status());
  const v1::Requirements& needs = inspection->requirements();
  absl::Status verdict;
  for (int i = 0; i < request.machines_size(); ++i) {
    const bool is_this_machine = LowerAndTrim(request.machines(i).name()) == "this-machine";
    const v1::Fitness& fitness = *inspection->add_fitness() =
        checkers[i].Check(is_this_machine ? WithoutInstalledLibraries(needs) : needs);
    if (fitness.runs()) continue;
    verdict.Update(absl::AbortedError(
        absl::StrCat("it will not run on ", fitness.machine(), ": ", absl::StrJoin(fitness.reasons(), "; "))));
  }
  context.printer.Print(*inspection, FormatInspection(*inspection, catalog));
  return verdict;
}

struct CompareFlags {
  std::string first;
  std::string second;
  std::string python;
  std::string script;

  void Declare(CLI::App& app) {
    AddPositional(app, "A", first,
                  "A .whl file, the id of a wheel in the farm, or official for the official wheel of B's release");
    AddPositional(app, "B", second, "The wheel to compare with A");
    app.add_option("--python", python, "The interpreter (default: that of each wheel's version on PATH)")
        ->type_name("PROGRAM");
    app.add_option("--script", script, "A Python script to time: its function run(), or else all of it")
        ->type_name("FILE");
  }
};

absl::Status RunCompare(const CompareFlags& flags, const CommandContext& context) {
  ASSIGN_OR_RETURN(const ScratchDirectory scratch, ScratchDirectory::Create(SystemTempDirectory()));
  const CompareOptions options{flags.python, flags.script, scratch.path()};
  if (const absl::Status read = flags.script.empty() ? absl::OkStatus() : ReadFile(flags.script).status(); !read.ok())
    return absl::InvalidArgumentError(absl::StrCat(read.message(), "; give --script a Python file"));
  const std::array names = {flags.first, flags.second};
  const auto is_official = [](const std::string& name) {
    return LowerAndTrim(name) == "official" && !PathExists(name);
  };
  if (absl::c_all_of(names, is_official))
    return absl::InvalidArgumentError("both wheels are 'official'; name the wheel to compare with that");
  std::array<fs::path, 2> files;
  for (const bool official : {false, true}) {
    for (std::size_t index = 0; index < names.size(); ++index) {
      if (is_official(names.at(index)) != official) continue;
      ASSIGN_OR_RETURN(files.at(index),
                       official ? DownloadOfficialWheel(files.at(1 - index), options, context.stop)
                                : FindOrDownloadWheel(names.at(index), scratch.path(), context.settings, context.stop));
      RETURN_IF_ERROR(CheckWheelFile(files.at(index)));
    }
  }
  ASSIGN_OR_RETURN(v1::Comparison comparison, CompareWheels(files[0], files[1], options, context.stop));
  // The path of a download says nothing, and is gone when the command ends.
  if (IsWithin(files[0], scratch.path())) comparison.set_first(files[0].filename());
  if (IsWithin(files[1], scratch.path())) comparison.set_second(files[1].filename());
  context.printer.Print(comparison, FormatComparison(comparison));
  return absl::OkStatus();
}

struct DoctorFlags {
  std::string python;

  void Declare(CLI::App& app) {
    app.add_option("--python", python, "The interpreter that has TensorFlow (default: python3 on PATH)")
        ->type_name("PROGRAM");
  }
};

absl::Status RunDoctor(const DoctorFlags& flags, const CommandContext& context) {
  ASSIGN_OR_RETURN(const Catalog catalog, Catalog::Load());
  ASSIGN_OR_RETURN(
      const InstalledTensorFlow installed,
      InstalledTensorFlow::Examine(flags.python.empty() ? "python3" : flags.python, catalog, context.stop));
  ASSIGN_OR_RETURN(Examination found, DiagnoseInstallation(installed, catalog));
  if (found.wanted) RETURN_IF_ERROR(RecommendWheel(*found.wanted, context.settings, context.stop, found.report));
  context.printer.Print(found.report, FormatDoctorReport(found.report));
  return found.report.works() ? absl::OkStatus()
                              : absl::AbortedError(found.report.package() + " does not work properly here");
}

}  // namespace

void AddLocalCommands(const CommandGroup& group) {
  group.Add("plan", RunPlan, "Say whether a request can work, and show its variables and commands",
            "plan --tf 2.15 --caps \"RTX 4090\"");
  group.Add("probe", RunProbe, "Write this machine's profile, for --for", "probe -o node7.toml");
  group.Add("explain", RunExplain, "Say why a build failed, from its log", "explain build.log");
  group.Add("inspect", RunInspect, "Say what a wheel or a library holds and needs, without running it",
            "inspect tensorflow.whl --for this-machine");
  group.Add("compare", RunCompare, "Time two wheels against each other on this machine's CPU",
            "compare official tuned.whl --script train.py");
  group.Add("doctor", RunDoctor, "Say why the installed TensorFlow crashes, ignores the GPU or is slow", "doctor");
}

}  // namespace wheelfarm

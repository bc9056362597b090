// The commands that work on this machine: plan, probe, explain, inspect and compare.
#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <unistd.h>

#include <iostream>

#include "cli/commands/commands.h"
#include "cli/commands/shared_flags.h"
#include "cli/compare/compare.h"
#include "cli/output/format_farm.h"
#include "cli/output/format_inspection.h"
#include "cli/request/planner.h"
#include "cli/request/request_reader.h"
#include "cli/request/user_files.h"
#include "cli/workflow/delivery.h"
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
  ASSIGN_OR_RETURN(const v1::Request request, RequestReader().Read(flags.machines));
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

  void Declare(CLI::App& app) {
    AddPositional(app, "A", first, "A .whl file, or the id of a wheel in the farm");
    AddPositional(app, "B", second, "The wheel to compare with A");
    app.add_option("--python", python, "The interpreter (default: that of each wheel's version on PATH)")
        ->type_name("PROGRAM");
  }
};

absl::Status RunCompare(const CompareFlags& flags, const CommandContext& context) {
  ASSIGN_OR_RETURN(const ScratchDirectory scratch, ScratchDirectory::Create(SystemTempDirectory()));
  ASSIGN_OR_RETURN(const fs::path first,
                   FindOrDownloadWheel(flags.first, scratch.path(), context.settings, context.stop));
  ASSIGN_OR_RETURN(const fs::path second,
                   FindOrDownloadWheel(flags.second, scratch.path(), context.settings, context.stop));
  RETURN_IF_ERROR(CheckWheelFile(first));
  RETURN_IF_ERROR(CheckWheelFile(second));
  ASSIGN_OR_RETURN(const v1::Comparison comparison,
                   CompareWheels(first, second, flags.python, scratch.path(), context.stop));
  context.printer.Print(comparison, FormatComparison(comparison));
  return absl::OkStatus();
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
            "compare generic.whl tuned.whl");
}

}  // namespace wheelfarm

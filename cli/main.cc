#include <unistd.h>

#include <iostream>

#include "cli/commands.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/program/command_line.h"

namespace wheelfarm {
namespace {

void AddSpecFlag(CLI::App& command, const SpecFlag& flag, SpecFlags& spec) {
  const std::string name = flag.name;
  const auto keep_one = [&spec, name](const std::string& value) { spec[name] = {value}; };
  const auto keep_all = [&spec, name](const std::vector<std::string>& values) { spec[name] = values; };
  CLI::Option* option = flag.kind == SpecFlag::kSingle
                            ? command.add_option_function<std::string>("--" + name, keep_one, flag.help)
                            : command.add_option_function<std::vector<std::string>>("--" + name, keep_all, flag.help);
  // So that `--isa AVX2 FMA` and `--for lab/*.toml` work without quotes, where no other word could be meant.
  option->type_name(flag.value_name)
      ->allow_extra_args(flag.kind != SpecFlag::kSingle && command.get_name() != "import" &&
                         command.get_name() != "inspect" && command.get_name() != "qualify");
}

void AddSpec(CLI::App& command, SpecFlags& spec, bool as_filter = false) {
  command.add_flag_callback(
      "--sample", [&spec] { spec["sample"] = {"true"}; },
      "The sample: a small project with TensorFlow's build interface");
  for (const SpecFlag& flag : kSpecFlags) {
    if (flag.filters || !as_filter) AddSpecFlag(command, flag, spec);
  }
}

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    app_.add_option("--coordinator", options_.coordinator, "The farm's gRPC address")->type_name("HOST:PORT");
    app_.add_flag("--json", options_.json, "Print the result as JSON");
    app_.footer(
        "Example: wheelfarm build --sample --isa avx2,fma\n\n"
        "Set WHEELFARM_COORDINATOR and WHEELFARM_TOKEN to use a lab's farm, and WHEELFARM_CA if it has TLS.\n"
        "Without them, commands use a private farm on this machine, kept in WHEELFARM_HOME.");
    AddSubmitting();
    AddAboutJobs();
    AddAboutWheels();
    AddLocal();
    Add("workers", RunWorkers, "List the workers and what they have", "workers");
    Add("layers", RunLayers, "List the toolchain layers, sources and downloads that the farm keeps", "layers");
    AddAdmin();
  }

  int Run(int argc, char** argv, const CancellationToken& stop) {
    if (const std::optional<int> exit_status = ParseCommandLine(app_, argc, argv)) return *exit_status;
    return ReportOutcome(app_.get_name(), Execute(stop));
  }

 private:
  using Runner = std::function<absl::Status(const Options&, const UserSettings&, const CancellationToken&)>;

  CLI::App& Add(const char* name, CommandFunction function, const char* help, const std::string& example) {
    const auto with_farm = [function](const Options& options, const UserSettings& settings,
                                      const CancellationToken& stop) {
      ASSIGN_OR_RETURN(const FarmAccess farm, FarmAccess::Open(settings, stop));
      return function(options, farm);
    };
    return Add(name, with_farm, help, example);
  }

  CLI::App& Add(const char* name, const Runner& function, const char* help, const std::string& example) {
    CLI::App& command = *parent_->add_subcommand(name, help);
    command.add_option("--coordinator", options_.coordinator, "The farm's gRPC address")->type_name("HOST:PORT");
    command.add_flag("--json", options_.json, "Print the result as JSON");
    command.footer("Example: wheelfarm " + example);
    command.callback([this, function] { chosen_ = function; });
    return command;
  }

  void AddSubject(CLI::App& command, const char* name, const char* help) {
    command.add_option(name, options_.subject, help)->type_name("")->required();
  }

  void AddOutput(CLI::App& command) {
    command.add_option("-o,--output", options_.output_directory, "Where to put the wheel (default: here)")
        ->type_name("DIR");
    command.add_flag("--provenance", options_.provenance,
                     "Also save the wheel's SLSA provenance, which records how it was built");
  }

  void AddMachines(CLI::App& command, const char* help) {
    AddSpecFlag(command, {"for", SpecFlag::kRepeated, false, "this-machine|PROFILE", help}, options_.spec);
  }

  void AddPriority(CLI::App& command) {
    command
        .add_option("--priority", options_.priority,
                    "low, normal or high; repeat a request to change its job's priority")
        ->type_name("LEVEL");
  }

  void AddFilterAndPaging(CLI::App& command) {
    AddSpec(command, options_.spec, /*as_filter=*/true);
    AddPaging(command);
  }

  void AddPaging(CLI::App& command) {
    command.add_option("--limit", options_.limit, "How many to list (default: 50)")->check(CLI::Range(1, 1000));
    command.add_option("--page", options_.page_token, "Go on where the last listing stopped")->type_name("TOKEN");
  }

  void AddSubmitting() {
    CLI::App& build = Add("build", RunBuild, "Build a wheel, download it, and print its pip line",
                          "build --tf 2.15 --caps 8.6 --isa avx2,fma");
    CLI::App& submit = Add("submit", RunSubmit, "Queue a build, or a matrix of them, and print the job ids",
                           "submit --tf 2.8.1 --python 3.9");
    for (CLI::App* command : {&build, &submit}) {
      AddSpec(*command, options_.spec);
      AddPriority(*command);
      command->add_flag("--force", options_.force, "Build again although the wheel exists");
      command->add_flag("--preflight", options_.preflight,
                        "Prepare the toolchain, run configure and fetch the dependencies, but compile nothing");
    }
    AddOutput(build);
    submit.add_option("-f,--file", options_.file, "A matrix of requests, in TOML, in place of the flags")
        ->type_name("FILE");
    submit.add_flag("--dry-run", options_.dry_run, "Say which requests can work, and submit nothing");
  }

  void AddLocal() {
    const auto add_data_files = [&](CLI::App& command, const char* flag, const char* help) {
      const auto keep = [this](const std::vector<std::string>& names) {
        options_.data_files.assign(names.begin(), names.end());
      };
      command.add_option_function<std::vector<std::string>>(flag, keep, help)
          ->type_name("FILE")
          ->allow_extra_args(false);
    };
    CLI::App& plan = Add("plan", RunPlan, "Say whether a request can work, and show its variables and commands",
                         "plan --tf 2.15 --caps \"RTX 4090\"");
    AddSpec(plan, options_.spec);
    add_data_files(plan, "--catalog", "Add a catalog file to this machine's catalog, for this plan only");
    Add("probe", RunProbe, "Write this machine's profile, for --for", "probe -o node7.toml")
        .add_option("-o,--output", options_.file, "Where to write it (default: standard output)")
        ->type_name("FILE");
    CLI::App& explain = Add("explain", RunExplain, "Say why a build failed, from its log", "explain build.log");
    AddSubject(explain, "LOG", "A file, a job id, or - for standard input");
    add_data_files(explain, "--rules", "More diagnosis rules");
    CLI::App& inspect = Add("inspect", RunInspect, "Say what a wheel or a library holds and needs, without running it",
                            "inspect tensorflow.whl --for this-machine");
    AddSubject(inspect, "FILE", "A .whl or .so file, or the id of a wheel in the farm");
    AddMachines(inspect, "Say whether it will run there, and exit with 1 if not");
    CLI::App& compare = Add("compare", RunCompare, "Time two wheels against each other on this machine's CPU",
                            "compare generic.whl tuned.whl");
    AddSubject(compare, "A", "A .whl file, or the id of a wheel in the farm");
    compare.add_option("B", options_.second_subject, "The wheel to compare with A")->type_name("")->required();
    compare.add_option("--python", options_.python, "The interpreter (default: that of each wheel's version on PATH)")
        ->type_name("PROGRAM");
  }

  void AddAboutJobs() {
    CLI::App& jobs = Add("jobs", RunJobs, "List jobs, newest first; the request flags filter the list",
                         "jobs --state waiting,running --tf 2.15");
    jobs.add_option("--state", options_.states, "waiting, running, succeeded, failed or cancelled")
        ->type_name("LIST")
        ->delimiter(',');
    jobs.add_option("--user", options_.user, "Only the jobs that this user asked for")->type_name("NAME");
    AddFilterAndPaging(jobs);
    AddSubject(Add("status", RunStatus, "Show a job, its attempts and its checks", "status 12"), "JOB",
               "A job id, a wheel's id, or a batch such as batch-3");
    CLI::App& logs = Add("logs", RunLogs, "Print a job's log", "logs 12 -f");
    AddSubject(logs, "JOB", "A job id, or a wheel's id");
    logs.add_flag("-f,--follow", options_.follow, "Keep printing until the job ends");
    logs.add_option("--attempt", options_.attempt, "Which attempt (default: the latest)")->type_name("NUMBER");
    CLI::App& cancel = Add("cancel", RunCancel, "Stop a job, unless someone else wants it too", "cancel 12");
    AddSubject(cancel, "JOB", "A job id, or a batch such as batch-3");
    cancel.add_flag("--everyone", options_.everyone, "Stop it although others want it; for an administrator");
    CLI::App& retry =
        Add("retry", RunRetry, "Submit a job again; if it had made a wheel, only the checks are repeated", "retry 12");
    AddSubject(retry, "JOB", "A job id");
    retry.add_flag("--force", options_.force, "Build the wheel again");
    AddPriority(retry);
    CLI::App& share =
        Add("share", RunShare, "Let the lab read the logs and provenance of a job with your own code", "share 12");
    AddSubject(share, "JOB", "A job id");
    share.add_flag("--undo", options_.undo, "Make the job private again");
  }

  void AddAboutWheels() {
    CLI::App& wheels =
        Add("wheels", RunWheels, "List published wheels, filtered by the request flags, or rank them for a machine",
            "wheels --tf 2.15 --for this-machine");
    AddFilterAndPaging(wheels);
    AddMachines(wheels,
                "Rank the wheels that run on that machine, say why the others do not, and exit with 1 if none does");
    wheels.add_flag("--all", options_.all,
                    "Also list the wheels that are not published, such as yanked or removed ones");
    CLI::App& rebuild =
        Add("rebuild", RunRebuild, "Build a wheel again from the source and settings that its provenance records",
            "rebuild 3f9c1a7b20de");
    AddSubject(rebuild, "WHEEL", "A wheel's id or file name, or a .provenance.json file from any farm");
    AddOutput(rebuild);
    CLI::App& get = Add("get", RunGet, "Download a wheel", "get 3f9c1a7b20de -o dist");
    AddSubject(get, "WHEEL", "A wheel's id or file name, or job-N for the wheel of a job that failed");
    AddOutput(get);
    CLI::App& import = Add("import", RunImport, "Check a wheel built elsewhere, and publish it if it passes",
                           "import tensorflow-2.8.1-cp39-cp39-linux_x86_64.whl --toolchain py39");
    AddSubject(import, "FILE", "A .whl file");
    AddSpecFlag(import, {"toolchain", SpecFlag::kSingle, false, "NAME", "The toolchain to check it in"}, options_.spec);
    AddSpecFlag(import,
                {"isa", SpecFlag::kList, false, "LIST", "CPU instruction sets that it needs (default: as inspected)"},
                options_.spec);
  }

  void AddAdmin() {
    parent_ = app_.add_subcommand("admin", "Administer the farm")->require_subcommand(1);
    parent_->footer("Example: wheelfarm admin purge 12");
    AddSubject(
        Add("purge", RunPurge, "Remove what a job wrote to the cache, and the layers that it stored", "admin purge 12"),
        "JOB", "A job id");
    CLI::App& qualify =
        Add("qualify", RunQualify, "Try each release as far as --preflight goes, and print a table of the results",
            "admin qualify 2.15 2.20 --caps 8.6");
    qualify.add_option("RELEASE", options_.releases, "Series or releases (default: every series in the catalog)")
        ->type_name("");
    AddSpec(qualify, options_.spec);
    qualify.get_option("--tf")->group("");  // It is refused, with advice, so the help leaves it out.
    AddPriority(qualify);
    CLI::App& drain =
        Add("drain", RunDrain, "Let a worker finish its jobs, and give it no more", "admin drain node7 --wait");
    AddSubject(drain, "WORKER", "A worker's name");
    CLI::Option* undo = drain.add_flag("--undo", options_.undo,
                                       "Give the worker jobs again, also if the farm set it aside for failing");
    drain.add_flag("--wait", options_.wait, "Return only once the worker is idle")->excludes(undo);
    drain.add_option("--reason", options_.reason, "A reason for 'wheelfarm workers' to show")
        ->type_name("TEXT")
        ->excludes(undo);
    AddAccess();
    AddKeeping();
    parent_ = &app_;
  }

  void AddAccess() {
    CLI::App& token = Add("token", RunToken, "Make a token for a person, a dashboard or a worker",
                          "admin token alice --role submitter");
    AddSubject(token, "NAME", "Its holder's name. An earlier token of that name stops working");
    CLI::Option* role =
        token.add_option("--role", options_.role, "reader, submitter, worker or administrator")->type_name("ROLE");
    token.add_flag("--cache", options_.cache, "Make a token with which a person's own Bazel can use the cache")
        ->excludes(role);
    AddSubject(Add("revoke", RunRevoke, "Make a token stop working at once", "admin revoke alice"), "NAME",
               "A token's name, or the token itself");
    Add("tokens", RunTokens, "List the tokens' names and roles", "admin tokens");
    CLI::App& audit = Add("audit", RunAudit, "List who changed what, newest first", "admin audit --user alice");
    audit.add_option("--user", options_.user, "Only this token's changes")->type_name("NAME");
    AddPaging(audit);
    CLI::App& certs = Add("certs", RunCerts, "Make a CA for the lab and a TLS certificate, or renew the certificate",
                          "admin certs tls --host head.lab.example");
    AddSubject(certs, "DIR", "The directory for the keys and certificates");
    certs.add_option("--host", options_.hosts, "A name or address by which others reach the coordinator")
        ->type_name("HOST")
        ->delimiter(',')
        ->allow_extra_args(false);
  }

  void AddKeeping() {
    CLI::App& pin = Add("pin", RunPin, "Exempt a wheel from automatic removal", "admin pin 3f9c1a7b20de");
    CLI::App& yank = Add("yank", RunYank, "Stop offering a wheel. A submitter can yank their own builds and imports",
                         "admin yank 3f9c1a7b20de --reason \"wrong gradients\"");
    for (CLI::App* command : {&pin, &yank}) {
      AddSubject(*command, "WHEEL", "A wheel's id or file name");
      command->add_flag("--undo", options_.undo, "Reverse this command");
    }
    yank.add_option("--reason", options_.reason, "A reason for pip to show")->type_name("TEXT");
    CLI::App& gc = Add("gc", RunGc, "Remove the wheels, logs and files that are past their retention limits",
                       "admin gc --dry-run");
    gc.add_flag("--dry-run", options_.dry_run, "Say what would go, and remove nothing");
    gc.add_flag("--orphans", options_.orphans, "Also remove the files that the database does not know");
    Add("fsck", RunFsck, "Find missing, damaged and orphaned files", "admin fsck")
        .add_flag("--repair", options_.repair,
                  "Mark what is missing or damaged as removed, so that it can be built again");
    AddSubject(Add("backup", RunBackup, "Copy a running farm's database, wheels, logs and layers",
                   "admin backup /backup/farm"),
               "DIR", "A new directory, or an earlier backup to bring up to date");
    CLI::App& restore =
        Add("restore", RunRestore, "Make a coordinator's state from a backup, or replace a state's lost files",
            "admin restore /backup/farm --state /srv/farm");
    AddSubject(restore, "DIR", "A backup");
    restore.add_option("--state", options_.second_subject, "The state directory, whose coordinator must be stopped")
        ->type_name("DIR")
        ->required();
  }

  absl::Status Execute(const CancellationToken& stop) const {
    ASSIGN_OR_RETURN(const UserSettings settings, UserSettings::Load(options_.coordinator));
    absl::Status status = chosen_(options_, settings, stop);
    if (std::cout.flush() || !(status.ok() || absl::IsCancelled(status))) return status;
    // A reader such as `head` that has seen enough is no failure. Pipes cannot seek.
    return lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0 ? absl::OkStatus()
                                                 : absl::InternalError("cannot write the output; is the disk full?");
  }

  CLI::App app_{"Builds TensorFlow wheels, tests them, and serves them to pip.", "wheelfarm"};
  // Where Add puts a command.
  CLI::App* parent_ = &app_;
  Options options_;
  Runner chosen_;
};

}  // namespace
}  // namespace wheelfarm

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a bug or lack of memory throws.
  const wheelfarm::CancellationToken& stop = wheelfarm::CancelOnSignals();
  return wheelfarm::CommandLine().Run(argc, argv, stop);
}

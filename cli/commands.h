// One function for each command. Results go to standard output, and progress to standard error.
#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "cli/farm_access.h"
#include "cli/spec_flags.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// The flags of all commands; each reads its own.
struct Options {
  std::string coordinator;
  bool json = false;
  SpecFlags spec;
  bool force = false;
  bool preflight = false;
  std::string priority;
  bool dry_run = false;
  // A matrix to read, or a profile to write.
  std::string file;
  // More of the catalog, or more diagnosis rules.
  std::vector<fs::path> data_files;
  // A job id, a batch, a wheel, a file or a name.
  std::string subject;
  // The other wheel of compare, or the state directory of restore.
  std::string second_subject;
  std::string python;
  std::string reason;
  bool undo = false;
  bool repair = false;
  bool orphans = false;
  bool all = false;
  bool provenance = false;
  std::string output_directory = ".";
  std::vector<std::string> states;
  int limit = 50;
  std::string page_token;
  bool follow = false;
  int attempt = 0;
  std::string user;
  bool everyone = false;
  bool wait = false;
  std::string role;
  bool cache = false;
  std::vector<std::string> hosts;
  std::vector<std::string> releases;
};

using CommandFunction = absl::Status (*)(const Options&, const FarmAccess&);

absl::Status RunBuild(const Options& options, const FarmAccess& farm);
absl::Status RunRebuild(const Options& options, const FarmAccess& farm);
absl::Status RunRetry(const Options& options, const FarmAccess& farm);
absl::Status RunImport(const Options& options, const FarmAccess& farm);
absl::Status RunGet(const Options& options, const FarmAccess& farm);

absl::Status RunStatus(const Options& options, const FarmAccess& farm);
absl::Status RunCancel(const Options& options, const FarmAccess& farm);
absl::Status RunShare(const Options& options, const FarmAccess& farm);
absl::Status RunLogs(const Options& options, const FarmAccess& farm);

absl::Status RunJobs(const Options& options, const FarmAccess& farm);
absl::Status RunWheels(const Options& options, const FarmAccess& farm);
absl::Status RunWorkers(const Options& options, const FarmAccess& farm);
absl::Status RunLayers(const Options& options, const FarmAccess& farm);

absl::Status RunPurge(const Options& options, const FarmAccess& farm);
absl::Status RunPin(const Options& options, const FarmAccess& farm);
absl::Status RunYank(const Options& options, const FarmAccess& farm);
absl::Status RunGc(const Options& options, const FarmAccess& farm);
absl::Status RunFsck(const Options& options, const FarmAccess& farm);
absl::Status RunBackup(const Options& options, const FarmAccess& farm);
absl::Status RunQualify(const Options& options, const FarmAccess& farm);
absl::Status RunDrain(const Options& options, const FarmAccess& farm);

absl::Status RunToken(const Options& options, const FarmAccess& farm);
absl::Status RunRevoke(const Options& options, const FarmAccess& farm);
absl::Status RunTokens(const Options& options, const FarmAccess& farm);
absl::Status RunAudit(const Options& options, const FarmAccess& farm);

// These start no private farm.
absl::Status RunPlan(const Options& options, const UserSettings& settings, const CancellationToken& stop);
absl::Status RunProbe(const Options& options, const UserSettings& settings, const CancellationToken& stop);
absl::Status RunExplain(const Options& options, const UserSettings& settings, const CancellationToken& stop);
absl::Status RunInspect(const Options& options, const UserSettings& settings, const CancellationToken& stop);
absl::Status RunCompare(const Options& options, const UserSettings& settings, const CancellationToken& stop);
absl::Status RunRestore(const Options& options, const UserSettings& settings, const CancellationToken& stop);
absl::Status RunCerts(const Options& options, const UserSettings& settings, const CancellationToken& stop);
absl::Status RunSubmit(const Options& options, const UserSettings& settings, const CancellationToken& stop);

// The subject, as a job's id.
absl::StatusOr<int64_t> JobId(const Options& options);

// The file of that name. If there is none and the name is a wheel's id, that wheel is downloaded into `scratch`.
absl::StatusOr<fs::path> FileOrFarmsWheel(const std::string& name, const fs::path& scratch,
                                          const UserSettings& settings, const CancellationToken& stop);

absl::StatusOr<v1::Asker::Priority> PriorityIn(const Options& options);

// The JSON, or else the table or `if_empty`, and how to get the next page.
void PrintList(const Options& options, const google::protobuf::Message& response, const std::string& table, bool empty,
               const char* if_empty, const std::string& next_page_token = "");

// For build and submit. It uploads the request's patches and tree.
absl::StatusOr<v1::SubmitRequest> PrepareSubmission(const Options& options, const FarmAccess& farm);
void AnnounceSubmission(const v1::SubmitResponse& response);

}  // namespace wheelfarm

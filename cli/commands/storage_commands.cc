// The admin commands that maintain the farm's storage: pin, yank, gc, fsck, backup and restore.
#include <absl/strings/str_cat.h>

#include <iostream>

#include "cli/admin/backup.h"
#include "cli/commands/commands.h"
#include "cli/commands/shared_flags.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format.h"
#include "common/state/state_directory.h"

namespace wheelfarm {
namespace {

struct PinFlags {
  std::string wheel;
  bool undo = false;

  void Declare(CLI::App& app) {
    AddPositional(app, "WHEEL", wheel, "A wheel's id or file name");
    app.add_flag("--undo", undo, "Reverse this command");
  }
};

struct YankFlags {
  PinFlags mark;
  std::string reason;

  void Declare(CLI::App& app) {
    mark.Declare(app);
    app.add_option("--reason", reason, "A reason for pip to show")->type_name("TEXT");
  }
};

absl::Status MarkWheel(decltype(&FarmClient::PinWheel) method, const char* mark, const PinFlags& flags,
                       const std::string& reason, const FarmSession& farm, const ResultPrinter& printer) {
  v1::MarkWheelRequest request;
  request.set_wheel(PrintableLine(flags.wheel));
  request.set_undo(flags.undo);
  request.set_reason(PrintableLine(reason));
  ASSIGN_OR_RETURN(v1::Wheel wheel, (farm.client().*method)(request));
  farm.AdaptInstallLine(wheel);
  printer.Print(wheel, PrintableLine(absl::StrCat(wheel.filename(), flags.undo ? " is not " : " is ", mark)) + "\n");
  return absl::OkStatus();
}

absl::Status RunPin(const PinFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  return MarkWheel(&FarmClient::PinWheel, "pinned", flags, /*reason=*/"", farm, printer);
}

absl::Status RunYank(const YankFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  return MarkWheel(&FarmClient::YankWheel, "yanked", flags.mark, flags.reason, farm, printer);
}

struct GcFlags {
  bool dry_run = false;
  bool orphans = false;

  void Declare(CLI::App& app) {
    app.add_flag("--dry-run", dry_run, "Say what would go, and remove nothing");
    app.add_flag("--orphans", orphans, "Also remove the files that the database does not know");
  }
};

absl::Status RunGc(const GcFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  v1::CollectGarbageRequest request;
  request.set_dry_run(flags.dry_run);
  request.set_orphans(flags.orphans);
  ASSIGN_OR_RETURN(const v1::CollectGarbageResponse response, farm.client().CollectGarbage(request));
  std::vector<TableRow> rows;
  for (const auto& item : response.items())
    rows.push_back({item.kind(), FormatMegabytes(item.size_bytes()), item.name(), item.reason()});
  printer.Print(response, absl::StrCat(FormatTable(rows), flags.dry_run ? "would remove " : "removed ",
                                       FormatCount(response.items_size(), "file"), ", ",
                                       FormatMegabytes(response.size_bytes()), "\n"));
  if (response.orphans_left() > 0) {
    std::cerr << "left " << FormatCount(response.orphans_left(), "file")
              << " that the database does not know; unless it is an older one, --orphans may remove them\n";
  }
  return absl::OkStatus();
}

struct FsckFlags {
  bool repair = false;

  void Declare(CLI::App& app) {
    app.add_flag("--repair", repair, "Mark what is missing or damaged as removed, so that it can be built again");
  }
};

absl::Status RunFsck(const FsckFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  v1::CheckStoreRequest request;
  request.set_repair(flags.repair);
  ASSIGN_OR_RETURN(const v1::CheckStoreResponse response, farm.client().CheckStore(request));
  std::vector<TableRow> rows;
  int faults = 0;
  int orphans = 0;
  for (const auto& problem : response.problems()) {
    rows.push_back({problem.kind(), problem.path(), problem.subject() + (problem.repaired() ? " (repaired)" : "")});
    if (!problem.repaired()) ++(problem.kind() == "orphaned" ? orphans : faults);
  }
  printer.Print(response,
                absl::StrCat(FormatTable(rows), "read the database and ", response.files(), " files, ",
                             FormatMegabytes(response.size_bytes()), rows.empty() ? ": all is well\n" : "\n"));
  if (orphans > 0) {
    std::cerr << "an orphan is left by a kill or an unused upload, or is a file that an older database does not know; "
                 "'admin gc --orphans' removes it\n";
  }
  if (faults == 0) return absl::OkStatus();
  if (response.problems(0).path() == kDatabaseName) {
    return absl::DataLossError(
        "the database is damaged; restore a backup into a new directory with 'wheelfarm admin restore'");
  }
  return absl::DataLossError(absl::StrCat(faults, " not whole; get the files back with 'wheelfarm admin restore'",
                                          flags.repair ? ", or submit them again" : ", or give them up with --repair"));
}

// Returns DATA_LOSS, with `advice`, if any file was lost.
absl::Status PrintBackupSummary(const v1::BackupSummary& summary, const char* advice, const ResultPrinter& printer) {
  printer.Print(summary, absl::StrCat(summary.directory(), ": ", summary.files(), " files, ",
                                      FormatMegabytes(summary.copied_bytes()), " copied\n"));
  if (summary.lost().empty()) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat(summary.lost_size(), " more were missing or damaged, such as ", summary.lost(0), "; ", advice));
}

struct BackupFlags {
  std::string directory;

  void Declare(CLI::App& app) {
    AddPositional(app, "DIR", directory, "A new directory, or an earlier backup to bring up to date");
  }
};

absl::Status RunBackup(const BackupFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  const auto call = [&](const v1::BackupRequest& request, BackupPieceVisitor visit) {
    return farm.client().Backup(request, visit);
  };
  ASSIGN_OR_RETURN(const v1::BackupSummary summary, WriteBackup(flags.directory, call));
  return PrintBackupSummary(summary, "'wheelfarm admin fsck' says what they are", printer);
}

struct RestoreFlags {
  std::string backup;
  std::string state;

  void Declare(CLI::App& app) {
    AddPositional(app, "DIR", backup, "A backup");
    app.add_option("--state", state, "The state directory, whose coordinator must be stopped")
        ->type_name("DIR")
        ->required();
  }
};

absl::Status RunRestore(const RestoreFlags& flags, const CommandContext& context) {
  ASSIGN_OR_RETURN(const RestoreResult result, RestoreBackup(flags.backup, flags.state, context.stop));
  if (result.had_database) {
    std::cerr << "that state has a database, which stays; it got back the files that it had lost\n";
  } else {
    std::cerr << "start the coordinator with that --state. It makes new .token files, unless you put the old ones "
                 "there; other tokens are as they were at the backup\n";
  }
  return PrintBackupSummary(result.summary, "start the coordinator, and run 'wheelfarm admin fsck --repair'",
                            context.printer);
}

}  // namespace

void AddStorageCommands(const CommandGroup& group) {
  group.Add("pin", RunPin, "Exempt a wheel from automatic removal", "admin pin 3f9c1a7b20de");
  group.Add("yank", RunYank, "Stop offering a wheel. A submitter can yank their own builds and imports",
            "admin yank 3f9c1a7b20de --reason \"wrong gradients\"");
  group.Add("gc", RunGc, "Remove the wheels, logs and files that are past their retention limits",
            "admin gc --dry-run");
  group.Add("fsck", RunFsck, "Find missing, damaged and orphaned files", "admin fsck");
  group.Add("backup", RunBackup, "Copy a running farm's database, wheels, logs and layers",
            "admin backup /backup/farm");
  group.Add("restore", RunRestore, "Make a coordinator's state from a backup, or replace a state's lost files",
            "admin restore /backup/farm --state /srv/farm");
}

}  // namespace wheelfarm

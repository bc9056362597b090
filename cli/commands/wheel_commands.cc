// The commands about wheels: wheels, rebuild, get and import.
#include <iostream>

#include "cli/commands/commands.h"
#include "cli/commands/shared_flags.h"
#include "cli/output/format_farm.h"
#include "cli/request/request_reader.h"
#include "cli/request/user_files.h"
#include "cli/workflow/delivery.h"
#include "cli/workflow/install_files.h"
#include "cli/workflow/rebuild.h"
#include "cli/workflow/submission.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

struct WheelsFlags {
  RequestArgs filter;
  PagingFlags paging;
  bool all = false;

  void Declare(CLI::App& app) {
    AddFilterFlags(app, filter);
    AddPagingFlags(app, paging);
    AddMachineFlag(app, filter,
                   "Rank the wheels that run on that machine, say why the others do not, and exit with 1 if none does");
    app.add_flag("--all", all, "Also list the wheels that are not published, such as yanked or removed ones");
  }
};

absl::Status PrintRanking(const WheelsFlags& flags, const v1::Request& filter, const FarmSession& farm,
                          const ResultPrinter& printer) {
  if (flags.all || !flags.paging.page_token.empty())
    return absl::InvalidArgumentError("--for ranks the published wheels on one page; leave out --all and --page");
  v1::RankWheelsRequest request;
  *request.mutable_filter() = filter;
  request.set_limit(flags.paging.limit);
  ASSIGN_OR_RETURN(v1::RankWheelsResponse response, farm.client().RankWheels(request));
  for (auto& entry : *response.mutable_entries()) farm.AdaptInstallLine(*entry.mutable_wheel());
  printer.Print(response, FormatWheelRanking(response));
  if (response.entries_size() == flags.paging.limit)
    std::cerr << "there may be more; raise --limit, or add a filter such as --tf\n";
  const bool any_runs = !response.entries().empty() && response.entries(0).fitness().runs();
  return any_runs ? absl::OkStatus() : absl::AbortedError("no wheel in the farm runs there");
}

absl::Status RunWheels(const WheelsFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  auto request = flags.paging.MakeRequest<v1::ListWheelsRequest>();
  ASSIGN_OR_RETURN(*request.mutable_filter(), RequestReader().Read(flags.filter));
  if (flags.filter.contains("for")) return PrintRanking(flags, request.filter(), farm, printer);
  request.set_all(flags.all);
  ASSIGN_OR_RETURN(v1::ListWheelsResponse response, farm.client().ListWheels(request));
  for (v1::Wheel& wheel : *response.mutable_wheels()) farm.AdaptInstallLine(wheel);
  printer.PrintList(response, response.wheels_size(), FormatWheelTable(response), "no wheels",
                    response.next_page_token());
  return absl::OkStatus();
}

struct RebuildFlags {
  std::string wheel;
  DownloadOptions download;

  void Declare(CLI::App& app) {
    AddPositional(app, "WHEEL", wheel, "A wheel's id or file name, or a .provenance.json file from any farm");
    AddDownloadFlags(app, download);
  }
};

absl::Status RunRebuild(const RebuildFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const DownloadOptions download, PrepareDownload(flags.download));
  ASSIGN_OR_RETURN(const SubmitFunction submit, PrepareRebuild(flags.wheel, farm));
  ASSIGN_OR_RETURN(const v1::Job job, SubmitAndFollow(farm, submit));
  return DeliverJobResult(job, download, farm, printer);
}

struct GetFlags {
  std::string wheel;
  DownloadOptions download;
  std::string format;
  std::string python;

  void Declare(CLI::App& app) {
    AddPositional(app, "WHEEL", wheel, "A wheel's id or file name, or job-N for the wheel of a job that failed");
    AddDownloadFlags(app, download);
    CLI::Option* format_flag =
        app.add_option("--format", format,
                       "Print a file that installs it: requirements, pyproject, conda, dockerfile or apptainer")
            ->type_name("NAME")
            ->excludes("--provenance");
    app.add_option("--python", python,
                   "The interpreter that resolves the requirements (default: that of the wheel's version on PATH)")
        ->type_name("PROGRAM")
        ->needs(format_flag);
  }
};

absl::Status RunGet(const GetFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const v1::Wheel wheel, farm.client().GetWheel(PrintableLine(flags.wheel)));
  if (!flags.format.empty()) return PrintInstallFile(wheel, flags.format, flags.python, flags.download, farm, printer);
  ASSIGN_OR_RETURN(const DownloadOptions download, PrepareDownload(flags.download));
  return DeliverWheel(wheel, download, farm, printer);
}

struct ImportFlags {
  std::string file;
  RequestArgs request;

  void Declare(CLI::App& app) {
    AddPositional(app, "FILE", file, "A .whl file");
    AddRequestFlag(app, {"toolchain", RequestFlag::kSingle, false, "NAME", "The toolchain to check it in"}, request);
    AddRequestFlag(
        app, {"isa", RequestFlag::kList, false, "LIST", "CPU instruction sets that it needs (default: as inspected)"},
        request);
  }
};

absl::Status RunImport(const ImportFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  RETURN_IF_ERROR(CheckWheelFile(flags.file));
  ASSIGN_OR_RETURN(const v1::Request typed, RequestReader().Read(flags.request));
  v1::ImportRequest request;
  request.set_toolchain(typed.toolchain());
  request.set_isa(typed.isa());
  *request.mutable_native_isa() = typed.native_isa();
  // This fails at once if there is no coordinator, where the retries below would wait for one.
  RETURN_IF_ERROR(farm.client().Ping());
  RETURN_IF_ERROR(farm.RetryThroughOutages([&] {
    ASSIGN_OR_RETURN(*request.mutable_sha256(), farm.client().Upload(flags.file));
    return absl::OkStatus();
  }));
  ASSIGN_OR_RETURN(const v1::Job job, SubmitAndFollow(farm, [&] { return farm.client().Import(request); }));
  return DeliverJobResult(job, /*download=*/std::nullopt, farm, printer);
}

}  // namespace

void AddWheelCommands(const CommandGroup& group) {
  group.Add("wheels", RunWheels, "List published wheels, filtered by the request flags, or rank them for a machine",
            "wheels --tf 2.15 --for this-machine");
  group.Add("rebuild", RunRebuild, "Build a wheel again from the source and settings that its provenance records",
            "rebuild 3f9c1a7b20de");
  group.Add("get", RunGet, "Download a wheel, or print a file that installs it", "get 3f9c1a7b20de -o dist");
  group.Add("import", RunImport, "Check a wheel built elsewhere, and publish it if it passes",
            "import tensorflow-2.8.1-cp39-cp39-linux_x86_64.whl --toolchain py39");
}

}  // namespace wheelfarm

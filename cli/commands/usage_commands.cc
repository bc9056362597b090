// The admin commands that show how the farm is used: downloads and usage.
#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/commands/shared_flags.h"
#include "cli/output/format_farm.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/format/format.h"

namespace wheelfarm {
namespace {

struct DownloadsFlags {
  std::string wheel;
  std::string user;
  PagingFlags paging;

  void Declare(CLI::App& app) {
    app.add_option("WHEEL", wheel, "Only this wheel, by its id or file name")->type_name("");
    app.add_option("--user", user, "Only the downloads with this token")->type_name("NAME");
    AddPagingFlags(app, paging);
  }
};

absl::Status RunDownloads(const DownloadsFlags& flags, const FarmSession& farm, const ResultPrinter& printer) {
  auto request = flags.paging.MakeRequest<v1::ListDownloadsRequest>();
  request.set_wheel(PrintableLine(flags.wheel));
  request.set_user(PrintableLine(flags.user));
  ASSIGN_OR_RETURN(const v1::ListDownloadsResponse response, farm.client().ListDownloads(request));
  std::vector<TableRow> rows = {{"WHEN", "WHO", "FROM", "INDEX", "WHEEL", "FILE"}};
  for (const auto& download : response.downloads()) {
    rows.push_back({FormatLocalTime(download.time()), download.user().empty() ? "(no token)" : download.user(),
                    download.address(), download.machine(), download.wheel_id(), download.filename()});
  }
  printer.PrintList(response, response.downloads_size(), FormatTable(rows), "no downloads", response.next_page_token());
  return absl::OkStatus();
}

absl::Status RunUsage(const NoFlags& /*flags*/, const FarmSession& farm, const ResultPrinter& printer) {
  ASSIGN_OR_RETURN(const v1::DiskUsageResponse usage, farm.client().GetDiskUsage());
  std::vector<TableRow> rows = {{"KIND", "OWNER", "FILES", "SIZE"}};
  for (const auto& entry : usage.entries()) {
    rows.push_back({entry.kind(), entry.owner().empty() ? "(the farm)" : entry.owner(), absl::StrCat(entry.files()),
                    FormatMegabytes(entry.size_bytes())});
  }
  printer.Print(usage, absl::StrCat(FormatTable(rows), FormatMegabytes(usage.size_bytes()), " in all, and ",
                                    FormatGigabytes(usage.free_bytes() >> 20), " free\n"));
  return absl::OkStatus();
}

}  // namespace

void AddUsageCommands(const CommandGroup& group) {
  group.Add("downloads", RunDownloads, "List who downloaded which wheel, newest first", "admin downloads 3f9c1a7b20de");
  group.Add("usage", RunUsage, "Show what the coordinator's disk holds, by kind and owner", "admin usage");
}

}  // namespace wheelfarm

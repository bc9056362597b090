// The page on which an administrator sees what the disk holds, and who downloaded which wheel.
#include "common/base/text.h"
#include "common/format/format.h"
#include "coordinator/dashboard/pages.h"
#include "coordinator/dashboard/views.h"
#include "coordinator/http/fields.h"

namespace wheelfarm {
namespace {

absl::Status AddDownloads(const UsagePage& page, const WebCall& call, View& view) {
  ASSIGN_OR_RETURN(const auto request,
                   MessageFrom<v1::ListDownloadsRequest>(WithoutFields(call.fields, {"newer"}), page.catalog));
  ASSIGN_OR_RETURN(const v1::ListDownloadsResponse listed, page.wheels.ListDownloads(request));
  for (const auto& download : listed.downloads()) {
    view["downloads"].list.push_back({{"time", ExactTime(download.time())},
                                      {"id", download.wheel_id()},
                                      {"filename", download.filename()},
                                      {"user", download.user()},
                                      {"address", download.address()},
                                      {"machine", download.machine()}});
  }
  AddPaging(call.fields, listed.next_page_token(), view);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<HttpResponse> UsagePage::Show(const WebCall& call) const {
  ASSIGN_OR_RETURN(const v1::DiskUsageResponse disk, ReadDiskUsage(maintenance, cache));
  View view = {{"total", FormatMegabytes(disk.size_bytes())}, {"free", FormatGigabytes(disk.free_bytes() >> 20)}};
  for (const auto& entry : disk.entries()) {
    view["entries"].list.push_back({{"kind", entry.kind()},
                                    {"owner", entry.owner()},
                                    {"files", entry.files()},
                                    {"size", FormatMegabytes(entry.size_bytes())}});
  }
  const absl::Status listed = AddDownloads(*this, call, view);
  view["problem"] = Capitalize(std::string(listed.message()));
  AddTyped(call.fields, view);
  return frame.Show(call, "usage", "Usage", std::move(view));
}

}  // namespace wheelfarm

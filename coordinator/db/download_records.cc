#include "coordinator/db/download_records.h"

#include "coordinator/db/listing.h"

namespace wheelfarm {

absl::Status InsertDownload(Database& database, const Caller& caller, const v1::Wheel& wheel,
                            const std::string& machine, absl::Time now) {
  ASSIGN_OR_RETURN(
      const bool is_repeat,
      database.HasRow("SELECT 1 FROM downloads WHERE wheel_id = ? AND address = ? AND user = ? AND time_us > ?",
                      {wheel.id(), caller.address, caller.name, absl::ToUnixMicros(now - absl::Hours(1))}));
  if (is_repeat) return absl::OkStatus();
  return database.Write([&](Sqlite& sqlite) {
    return sqlite.Run(
        "INSERT INTO downloads (time_us, wheel_id, filename, user, address, machine) VALUES (?, ?, ?, ?, ?, ?)",
        {absl::ToUnixMicros(now), wheel.id(), wheel.filename(), caller.name, caller.address, machine});
  });
}

absl::StatusOr<v1::ListDownloadsResponse> ReadDownloads(Database& database, const v1::ListDownloadsRequest& request) {
  ASSIGN_OR_RETURN(const PageRequest page, PageRequest::FromRequest(request.page_size(), request.page_token()));
  const SqlFilter filter = RestrictToValue(RestrictToValue({}, "wheel_id", request.wheel()), "user", request.user());
  ASSIGN_OR_RETURN(const RowIdPage found, ListPage(database, "SELECT number FROM downloads", "number", filter, page));
  v1::ListDownloadsResponse response;
  const auto read = [&](SqlRow& row) {
    v1::ListDownloadsResponse::Download& download = *response.add_downloads();
    *download.mutable_time() = TimeFromSql(row.Integer());
    download.set_wheel_id(row.Text());
    download.set_filename(row.Text());
    download.set_user(row.Text());
    download.set_address(row.Text());
    download.set_machine(row.Text());
  };
  for (const int64_t number : found.row_ids) {
    RETURN_IF_ERROR(database.Query(
        "SELECT time_us, wheel_id, filename, user, address, machine FROM downloads WHERE number = ?", {number}, read));
  }
  response.set_next_page_token(found.next_token);
  return response;
}

absl::Status DeleteDownloadsBefore(Sqlite& sqlite, absl::Time time) {
  return sqlite.Run("DELETE FROM downloads WHERE time_us < ?", {absl::ToUnixMicros(time)});
}

}  // namespace wheelfarm

// Who downloaded which wheel, and when.
#pragma once

#include <string>

#include "coordinator/db/caller.h"
#include "coordinator/db/database.h"
#include "wheelfarm/v1/keeping.pb.h"
#include "wheelfarm/v1/wheel.pb.h"

namespace wheelfarm {

// Records a download, unless the same client has downloaded the wheel within the last hour. `machine` names the index
// that was used, if that is a machine's.
absl::Status InsertDownload(Database& database, const Caller& caller, const v1::Wheel& wheel,
                            const std::string& machine, absl::Time now);

// Returns a page of downloads, the newest first. The request's `wheel` must be an id.
absl::StatusOr<v1::ListDownloadsResponse> ReadDownloads(Database& database, const v1::ListDownloadsRequest& request);

absl::Status DeleteDownloadsBefore(Sqlite& sqlite, absl::Time time);

}  // namespace wheelfarm

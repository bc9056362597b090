#include "common/base/status.h"

#include <absl/strings/str_cat.h>

#include <cerrno>
#include <system_error>

namespace wheelfarm {

absl::Status WithContext(const absl::Status& status, absl::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

absl::Status SystemError(int error, absl::string_view action) {
  const std::string message = absl::StrCat(action, ": ", std::generic_category().message(error));
  if (error == ENOSPC || error == EDQUOT) return absl::ResourceExhaustedError(message + "; free some disk space");
  if (error == ENOENT) return absl::NotFoundError(message);
  return absl::InternalError(message);
}

}  // namespace wheelfarm

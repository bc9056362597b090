// Converts between the statuses of Abseil and gRPC, which number their codes alike.
#pragma once

#include <absl/status/status.h>
#include <grpcpp/support/status.h>

#include "common/base/text.h"

namespace wheelfarm {

inline grpc::Status ToGrpc(const absl::Status& status) {
  constexpr std::size_t kMaxBytes = 6000;  // It travels in a header of at most 8 KiB.
  return {static_cast<grpc::StatusCode>(status.code()), PrintableLine(status.message(), kMaxBytes)};
}

inline absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace wheelfarm

// Adapts gRPC to Abseil, for both clients and servers.
#pragma once

#include <absl/status/status.h>
#include <absl/synchronization/mutex.h>
#include <grpcpp/support/status.h>

#include "common/base/text.h"

namespace wheelfarm {

// Abseil and gRPC number their status codes alike.
inline grpc::Status ToGrpc(const absl::Status& status) {
  constexpr std::size_t kMaxBytes = 6000;  // It travels in a header of at most 8 KiB.
  return {static_cast<grpc::StatusCode>(status.code()), PrintableLine(status.message(), kMaxBytes)};
}

inline absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

// Debian's Abseil has deadlock detection on, so each of gRPC's locks would walk the stack and update a graph that all
// threads share.
inline void TurnOffDeadlockDetection() { absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore); }

}  // namespace wheelfarm

#pragma once

#include <absl/synchronization/mutex.h>

namespace wheelfarm {

// Debian's Abseil has deadlock detection on, so each of gRPC's locks would walk the stack and update a graph that all
// threads share.
inline void TurnOffDeadlockDetection() { absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore); }

}  // namespace wheelfarm

#pragma once

#include <absl/synchronization/mutex.h>

namespace wheelfarm {

// Debian's Abseil has it on, so each of gRPC's locks would walk the stack and update one graph that all threads share.
inline void TurnOffDeadlockDetection() { absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore); }

}  // namespace wheelfarm

#pragma once

namespace wheelfarm {

// Denies this process and its descendants the parts of the kernel that no build needs and that exploits start from: new
// namespaces, mounts, BPF, io_uring, key rings, rare kinds of socket and the like. With `pretend_chown`, changing a
// file's owner succeeds and does nothing. Returns whether the filter is in place.
bool FilterSystemCalls(bool pretend_chown);

}  // namespace wheelfarm

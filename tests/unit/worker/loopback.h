#pragma once

#include "common/net/address.h"
#include "tests/unit/support.h"

namespace wheelfarm {

// A socket that listens on a free port of the loopback interface.
struct LoopbackPort {
  Fd listener = Must(Listen({"127.0.0.1", 0}));
  HostPort address{"127.0.0.1", BoundPort(listener)};
};

}  // namespace wheelfarm

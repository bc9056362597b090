#include "worker/execution_relay/sandbox_server.h"

#include <sys/socket.h>

#include "common/base/process.h"
#include "tests/unit/worker/loopback.h"

namespace wheelfarm {
namespace {

// Returns an open connection if the server greets it with HTTP/2's settings, and a closed one if it hangs up.
Fd Greeted(const HostPort& address) {
  const AddressList found = Must(ResolveAddress(address));
  Fd connection(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(connection.get(), found->ai_addr, found->ai_addrlen) != 0) return {};
  return WaitReadable(connection, absl::Minutes(1)) && !ReadSome(connection).empty() ? std::move(connection) : Fd();
}

TEST(SandboxServerTest, OnlyOpenConnectionsCountAgainstTheLimit) {
  LoopbackPort port;
  const auto server = Must(SandboxServer::Start(
      std::move(port.listener), 1, [](SandboxCall&) { return absl::OkStatus(); }, [] {}));
  for (int count = 0; count < 600; ++count) ASSERT_TRUE(Greeted(port.address).valid()) << count;

  std::vector<Fd> open;
  while (open.size() < 600 && open.emplace_back(Greeted(port.address)).valid()) {
  }
  EXPECT_LE(open.size(), 501);
}

}  // namespace
}  // namespace wheelfarm

#include <absl/strings/str_cat.h>

#include <atomic>

#include "common/base/process.h"
#include "common/http/server.h"
#include "tests/unit/support.h"
#include "tests/unit/worker/loopback.h"
#include "worker/proxy/destination_policy.h"
#include "worker/proxy/download_proxy.h"

namespace wheelfarm {
namespace {

using testing::EndsWith;
using testing::StartsWith;

Fd ConnectAndSend(const HostPort& address, const std::string& bytes) {
  const AddressList found = Must(ResolveAddress(address));
  Fd client(socket(AF_INET, SOCK_STREAM, 0));
  EXPECT_EQ(connect(client.get(), found->ai_addr, found->ai_addrlen), 0);
  Must(WriteAll(client, bytes));
  return client;
}

std::string ReadToEnd(const Fd& client) {
  std::string reply;
  for (std::string piece; !(piece = ReadSome(client)).empty();) reply += piece;
  return reply;
}

std::string RequestText(const std::string& first_words) {
  return first_words + " HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer own\r\nConnection: close\r\n\r\n";
}

std::string Exchange(const HostPort& address, const std::string& bytes) {
  return ReadToEnd(ConnectAndSend(address, bytes));
}

// Answers with the path and the credential that it was given.
class EchoServer {
 public:
  EchoServer()
      : server_(Must(HttpServer::Start(std::move(port_.listener), HttpServer::Threads::kPool,
                                       [this](const HttpRequest& request) {
                                         ++requests_;
                                         return HttpResponse::Text(200, request.path + " " + request.authorization);
                                       }))) {}

  const HostPort& address() const { return port_.address; }
  int requests() const { return requests_; }

 private:
  LoopbackPort port_;
  std::atomic<int> requests_ = 0;
  std::unique_ptr<HttpServer> server_;
};

class DownloadProxyTest : public testing::Test {
 protected:
  const EchoServer allowed;
  const EchoServer other;
  LoopbackPort port;
  DownloadProxy proxy{std::move(port.listener), {.private_hosts = {allowed.address()}}, [](const std::string&) {}};
  const std::string tunnel = "CONNECT " + allowed.address().ToString() + " HTTP/1.1\r\n\r\n";
};

TEST_F(DownloadProxyTest, CarriesPlainHttpAndTunnelsWhileOpen) {
  EXPECT_THAT(Exchange(port.address, tunnel), StartsWith("HTTP/1.1 403"));
  proxy.SetPolicy(NetworkPolicy::kPublicWeb);
  EXPECT_THAT(Exchange(port.address, RequestText("GET http://" + allowed.address().ToString() + "/a")),
              EndsWith("/a Bearer own\n"));
  EXPECT_THAT(Exchange(port.address, tunnel + RequestText("GET /b")), EndsWith("/b Bearer own\n"));
  EXPECT_EQ(allowed.requests(), 2);
}

TEST_F(DownloadProxyTest, RefusesThisMachineUnlessItIsNamed) {
  proxy.SetPolicy(NetworkPolicy::kPublicWeb);
  for (const std::string& target :
       {other.address().ToString(), std::string("localhost:80"), std::string("127.1:443")}) {
    EXPECT_THAT(Exchange(port.address, RequestText("CONNECT " + target)), StartsWith("HTTP/1.1 403")) << target;
  }
}

TEST_F(DownloadProxyTest, ClosingItCutsAnOpenTunnel) {
  proxy.SetPolicy(NetworkPolicy::kPublicWeb);
  const Fd client = ConnectAndSend(port.address, tunnel);
  EXPECT_THAT(ReadSome(client), StartsWith("HTTP/1.1 200"));
  proxy.SetPolicy(NetworkPolicy::kNoNetwork);
  ASSERT_TRUE(WaitReadable(client, absl::Minutes(1)));
  EXPECT_EQ(ReadSome(client), "");
}

// These addresses are only parsed.
TEST(UpstreamProxyTest, GetsWhatIsAllowedAndItsPasswordAndNothingElse) {
  LoopbackPort port;
  const LoopbackPort lab;
  std::vector<std::string> reports;
  DownloadProxy proxy(std::move(port.listener),
                      {.allowed_hosts = {"*.example.test"},
                       .proxy = Must(UpstreamProxy::Parse("http://me:p%40ss@" + lab.address.ToString()))},
                      [&](const std::string& line) { reports.push_back(line); });
  proxy.SetPolicy(NetworkPolicy::kAllowedHosts);
  for (const char* target :
       {"example.test.evil.test:443", "notexample.test:443", "a.example.test:22", "10.0.0.1:443"}) {
    EXPECT_THAT(Exchange(port.address, RequestText(std::string("CONNECT ") + target)), StartsWith("HTTP/1.1 403"))
        << target;
  }
  EXPECT_THAT(reports, Contains(HasSubstr("add \"notexample.test\" to allowed_hosts")));
  EXPECT_FALSE(WaitReadable(lab.listener, absl::ZeroDuration()));
  EXPECT_FALSE(proxy.was_used());

  const Fd client = ConnectAndSend(port.address, RequestText("CONNECT A.Example.test:443"));
  ASSERT_TRUE(WaitReadable(lab.listener, absl::Minutes(1)));
  const Fd relayed(accept(lab.listener.get(), nullptr, nullptr));
  EXPECT_THAT(ReadSome(relayed),
              testing::AllOf(StartsWith("CONNECT "), HasSubstr("Proxy-Authorization: Basic bWU6cEBzcw==\r\n")));
}

TEST(DestinationPolicyTest, TellsPublicAddressesFromPrivateOnes) {
  const auto is_public = [](const char* host) { return IsPublicAddress(*Must(ResolveAddress({host, 443}))->ai_addr); };
  for (const char* host : {"203.0.113.7", "172.32.0.1", "100.128.0.1", "2001:db8::1"})
    EXPECT_TRUE(is_public(host)) << host;
  for (const char* host : {"0.0.0.0", "10.1.2.3", "127.0.0.2", "169.254.1.1", "172.31.0.1", "192.168.0.1", "100.64.0.1",
                           "224.0.0.1", "::1", "::ffff:127.0.0.1", "fe80::1", "fd00::1", "2002:7f00:1::"}) {
    EXPECT_FALSE(is_public(host)) << host;
  }
  EXPECT_TRUE(IsOnLocalNetwork(*Must(ResolveAddress({"127.9.9.9", 443}))->ai_addr));
  EXPECT_FALSE(IsOnLocalNetwork(*Must(ResolveAddress({"203.0.113.7", 443}))->ai_addr));
}

TEST(DestinationTest, ANameThatMayBePrivateIsNotSentUpstream) {
  for (const char* host : {"wiki", "wiki.", "printer.local", "db.lab.internal", "app.localhost"})
    EXPECT_TRUE(MayBePrivate({host, 80})) << host;
  EXPECT_FALSE(MayBePrivate({"files.example", 443}));
}

}  // namespace
}  // namespace wheelfarm

#include "worker/proxy/download_proxy.h"

#include <absl/algorithm/container.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <poll.h>
#include <re2/re2.h>

#include <array>
#include <future>
#include <list>

#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxConnections = 128;
constexpr std::size_t kMaxHeadBytes = 64 << 10;
constexpr absl::Duration kConnectTimeout = absl::Seconds(20);
// No wait is longer than this, so that every thread notices when the proxy is closed.
constexpr int kPollMs = 50;
constexpr absl::string_view kEndOfHead = "\r\n\r\n";

struct ProxyRequest {
  static absl::StatusOr<ProxyRequest> Parse(const std::string& received) {
    static const RE2 kConnect(R"(CONNECT (\S+) HTTP/1\.[01])");
    static const RE2 kPlain(R"(([A-Z]+) http://([^/@\s]+)/?(\S* HTTP/1\.[01]))");
    const std::pair<std::string, std::string> parts = absl::StrSplit(received, absl::MaxSplits(kEndOfHead, 1));
    const std::vector<std::string> lines = absl::StrSplit(parts.first, "\r\n");
    ProxyRequest request;
    request.tunnel = RE2::FullMatch(lines.front(), kConnect, &request.authority);
    if (!request.tunnel && !RE2::FullMatch(lines.front(), kPlain, &request.method, &request.authority, &request.rest)) {
      return absl::InvalidArgumentError("that is not a proxy request");
    }
    for (auto line = lines.begin() + 1; line != lines.end(); ++line) {
      const bool for_proxy =
          absl::StartsWithIgnoreCase(*line, "Proxy-") || absl::StartsWithIgnoreCase(*line, "Connection:");
      if (!for_proxy) absl::StrAppend(&request.headers, "\r\n", *line);
    }
    request.body = parts.second;
    ASSIGN_OR_RETURN(request.destination, HostPort::Parse(request.authority, 80));
    return request;
  }

  // Each connection carries one request, since the client's next request may be for another host.
  std::string ForServer() const {
    return tunnel ? body : absl::StrCat(method, " /", rest, "\r\nConnection: close", headers, kEndOfHead, body);
  }

  std::string ForProxy(const UpstreamProxy& proxy) const {
    return absl::StrCat(
        tunnel ? absl::StrCat("CONNECT ", destination.ToString(), " HTTP/1.1\r\nHost: ", destination.ToString())
               : absl::StrCat(method, " http://", authority, "/", rest, "\r\nConnection: close", headers),
        proxy.credentials.empty() ? "" : "\r\nProxy-Authorization: Basic " + absl::Base64Escape(proxy.credentials),
        kEndOfHead, body);
  }

  HostPort destination;
  bool tunnel = false;
  std::string method;
  std::string authority;
  // The request line after the path's first slash.
  std::string rest;
  std::string headers;
  std::string body;
};

bool WaitWritable(const Fd& socket) {
  pollfd event{socket.get(), POLLOUT, 0};
  return poll(&event, 1, kPollMs) > 0;
}

absl::Status NotAllowed(const HostPort& destination) {
  return absl::PermissionDeniedError(
      absl::StrCat(destination.ToString(), " is not on the public web; to allow it, add \"", destination.ToString(),
                   "\" to private_hosts in the worker's config"));
}

}  // namespace

DownloadProxy::DownloadProxy(Fd listener, DownloadPolicy policy, Reporter report)
    : listener_(std::move(listener)),
      policy_(std::move(policy)),
      report_(std::move(report)),
      acceptor_([this] { Accept(); }) {}

DownloadProxy::~DownloadProxy() {
  network_ = NetworkPolicy::kNoNetwork;
  shutdown_ = true;
  shutdown(listener_.get(), SHUT_RDWR);  // Wakes the acceptor.
  acceptor_.join();
}

void DownloadProxy::Allow(const std::string& pattern) {
  const MutexLock lock(mutex_);
  allowed_hosts_.push_back(pattern);
}

std::vector<std::string> DownloadProxy::allowed_hosts() const {
  const MutexLock lock(mutex_);
  return allowed_hosts_;
}

void DownloadProxy::Accept() {
  std::list<std::future<void>> connections;  // Each waits for its thread when it is destroyed.
  while (!shutdown_) {
    connections.remove_if(
        [](const auto& served) { return served.wait_for(std::chrono::seconds(0)) == std::future_status::ready; });
    if (connections.size() >= kMaxConnections) {
      absl::SleepFor(absl::Milliseconds(kPollMs));
    } else if (WaitReadable(listener_, absl::Milliseconds(kPollMs))) {
      Fd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
      if (!client.valid()) continue;
      connections.push_back(std::async(std::launch::async, [this, client = std::move(client)]() mutable {
        Serve(client);
        client.Close();
      }));
    }
  }
}

void DownloadProxy::Serve(const Fd& client) {
  const std::string head = ReadHead(client);
  if (head.empty()) return;
  const absl::StatusOr<ProxyRequest> request = ProxyRequest::Parse(head);
  absl::Status permitted = request.ok() ? CheckAllowed(request->destination) : request.status();
  const bool named = permitted.ok() && IsListedHost(request->destination, policy_.private_hosts);
  const bool relayed = !named && policy_.proxy;
  if (permitted.ok() && relayed && MayBePrivate(request->destination)) permitted = NotAllowed(request->destination);
  const absl::StatusOr<Fd> server = permitted.ok() ? Connect(relayed ? policy_.proxy->address : request->destination,
                                                             /*public_only=*/!named && !relayed)
                                                   : permitted;
  if (!server.ok()) {
    const std::string reason = PrintableLine(server.status().message());
    report_("download refused: " + reason);
    const std::string reply =
        absl::StrCat("HTTP/1.1 ", absl::IsPermissionDenied(server.status()) ? "403 Forbidden" : "502 Bad Gateway",
                     "\r\nConnection: close\r\nContent-Length: ", reason.size(), kEndOfHead, reason);
    send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
    return;
  }
  was_used_ = true;
  if (request->tunnel && !relayed && !Send(client, absl::StrCat("HTTP/1.1 200 Connection established", kEndOfHead)))
    return;
  if (Send(*server, relayed ? request->ForProxy(*policy_.proxy) : request->ForServer())) Splice(client, *server);
}

std::string DownloadProxy::ReadHead(const Fd& client) const {
  std::string received;
  while (!absl::StrContains(received, kEndOfHead)) {
    if (shutdown_ || received.size() > kMaxHeadBytes) return "";
    if (!WaitReadable(client, absl::Milliseconds(kPollMs))) continue;
    const std::string piece = ReadSome(client);
    if (piece.empty()) return "";
    received += piece;
  }
  return received;
}

// This runs before the name is looked up, because a DNS query can itself leak data.
absl::Status DownloadProxy::CheckAllowed(const HostPort& destination) const {
  const NetworkPolicy network = network_;
  if (network == NetworkPolicy::kNoNetwork) {
    return absl::PermissionDeniedError(
        absl::StrCat(destination.ToString(), " was asked for in a step that may not download"));
  }
  if (IsListedHost(destination, policy_.private_hosts)) return absl::OkStatus();
  if (!IsWebPort(destination.port) || IsObviouslyPrivate(destination.host)) return NotAllowed(destination);
  const auto allows = [&](const std::string& pattern) { return MatchesHostPattern(destination.host, pattern); };
  if (network == NetworkPolicy::kPublicWeb ||
      (IsHostPattern(LowerAndTrim(destination.host)) && absl::c_any_of(allowed_hosts(), allows)))
    return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(destination.host, " is not an allowed host; to allow it, add \"",
                                                  destination.host, "\" to allowed_hosts in the worker's config"));
}

absl::StatusOr<Fd> DownloadProxy::Connect(const HostPort& destination, bool public_only) const {
  ASSIGN_OR_RETURN(const AddressList addresses, ResolveAddress(destination));
  absl::Status failure = NotAllowed(destination);
  for (const addrinfo* address = addresses.get(); address != nullptr && is_open(); address = address->ai_next) {
    if (public_only && (!IsPublicAddress(*address->ai_addr) || IsOnLocalNetwork(*address->ai_addr))) continue;
    Fd server(socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    int error = connect(server.get(), address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    for (const absl::Time deadline = SteadyNow() + kConnectTimeout; error == EINPROGRESS;) {
      socklen_t size = sizeof error;
      if (WaitWritable(server)) {
        getsockopt(server.get(), SOL_SOCKET, SO_ERROR, &error, &size);
      } else if (!is_open() || SteadyNow() > deadline) {
        error = ETIMEDOUT;
      }
    }
    if (error == 0) return server;
    failure = SystemError(error, "cannot connect to " + destination.ToString());
  }
  return failure;
}

bool DownloadProxy::Send(const Fd& socket, absl::string_view bytes) const {
  while (!bytes.empty() && is_open()) {
    const ssize_t count = send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      WaitWritable(socket);
    } else {
      return false;
    }
  }
  return bytes.empty();
}

void DownloadProxy::Splice(const Fd& client, const Fd& server) const {
  std::array<pollfd, 2> events = {{{client.get(), POLLIN, 0}, {server.get(), POLLIN, 0}}};
  while (is_open()) {
    if (poll(events.data(), events.size(), kPollMs) <= 0) continue;
    if (events[0].revents != 0) {
      const std::string piece = ReadSome(client);
      if (piece.empty()) {  // The client has finished sending, and may still be reading.
        shutdown(server.get(), SHUT_WR);
        events[0].fd = -1;
      }
      if (!Send(server, piece)) return;
    }
    if (events[1].revents != 0) {
      const std::string piece = ReadSome(server);
      if (piece.empty() || !Send(client, piece)) return;
    }
  }
}

}  // namespace wheelfarm

#include "common/net/address.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <netinet/in.h>
#include <re2/re2.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {

absl::StatusOr<HostPort> HostPort::Parse(absl::string_view text, int default_port) {
  static const RE2 kAddress(R"((?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::(\d{1,5}))?)");
  std::string ipv6;
  std::string name;
  std::string port;
  if (RE2::FullMatch(absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)), kAddress, &ipv6, &name, &port)) {
    const int number = port.empty() ? default_port : std::stoi(port);
    if (number >= 0 && number <= 65535) return HostPort{ipv6 + name, number};
  }
  return absl::InvalidArgumentError(Quoted(text) + " is not an address; write HOST:PORT, such as 127.0.0.1:7070");
}

std::string HostPort::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

bool HostPort::IsLoopback() const {
  static const RE2 kLoopback(R"(localhost|::1|127(\.\d{1,3}){3})");
  return RE2::FullMatch(host, kLoopback);
}

bool HostPort::IsWildcard() const { return host == "0.0.0.0" || host == "::"; }

bool IsHostPattern(absl::string_view text) {
  if (text == "*") return true;
  absl::ConsumePrefix(&text, "*.");
  return !text.empty() && text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-_") == absl::string_view::npos;
}

bool MatchesHostPattern(absl::string_view host, absl::string_view pattern) {
  return absl::ConsumePrefix(&pattern, "*") ? absl::EndsWithIgnoreCase(host, pattern)
                                            : absl::EqualsIgnoreCase(host, pattern);
}

absl::StatusOr<AddressList> ResolveAddress(const HostPort& address) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int error = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  if (error != 0) return absl::NotFoundError(absl::StrCat("cannot find ", address.host, ": ", gai_strerror(error)));
  return AddressList(found, freeaddrinfo);
}

absl::StatusOr<Fd> Listen(const HostPort& address) {
  ASSIGN_OR_RETURN(const AddressList found, ResolveAddress(address));
  Fd listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  if (listener.valid() && setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(listener.get(), found->ai_addr, found->ai_addrlen) == 0 && listen(listener.get(), SOMAXCONN) == 0) {
    return listener;
  }
  const int error = errno;
  const absl::Status status = SystemError(error, "cannot listen on " + address.ToString());
  return error == EADDRINUSE ? absl::AlreadyExistsError(status.message())
                             : absl::InvalidArgumentError(status.message());
}

int BoundPort(const Fd& socket) {
  sockaddr_in6 address{};  // The port has the same place in the smaller sockaddr_in.
  socklen_t length = sizeof address;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &length);
  return ntohs(address.sin6_port);
}

std::string HostName() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

}  // namespace wheelfarm

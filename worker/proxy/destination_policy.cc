#include "worker/proxy/destination_policy.h"

#include <absl/algorithm/container.h>
#include <absl/types/span.h>
#include <curl/curl.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <re2/re2.h>

#include <array>

namespace wheelfarm {
namespace {

absl::Span<const uint8_t> BytesOf(const sockaddr& address) {
  if (address.sa_family == AF_INET6) return reinterpret_cast<const sockaddr_in6&>(address).sin6_addr.s6_addr;
  if (address.sa_family != AF_INET) return {};
  return {reinterpret_cast<const uint8_t*>(&reinterpret_cast<const sockaddr_in&>(address).sin_addr), sizeof(in_addr)};
}

struct Range {
  std::array<uint8_t, 4> start;
  int bits;

  bool Contains(absl::Span<const uint8_t> bytes) const {
    const auto number = [](const auto& b) { return (uint32_t{b[0]} << 24) | (b[1] << 16) | (b[2] << 8) | b[3]; };
    return (number(bytes) ^ number(start)) >> (32 - bits) == 0;
  }
};

constexpr std::array<Range, 10> kSpecialIpv4 = {{{{0}, 8},
                                                 {{10}, 8},
                                                 {{100, 64}, 10},
                                                 {{127}, 8},
                                                 {{169, 254}, 16},
                                                 {{172, 16}, 12},
                                                 {{192, 0, 0}, 24},
                                                 {{192, 168}, 16},
                                                 {{198, 18}, 15},
                                                 {{224}, 3}}};
constexpr Range kGlobalIpv6 = {{0x20}, 3};
// These are Teredo and 6to4, whose addresses embed an IPv4 address.
constexpr std::array<Range, 2> kTunnelledIpv6 = {{{{0x20, 0x01, 0, 0}, 32}, {{0x20, 0x02}, 16}}};

}  // namespace

absl::StatusOr<UpstreamProxy> UpstreamProxy::Parse(absl::string_view url) {
  static const RE2 kUrl(R"((?i)\s*(?:http://)?(?:([^/\s]*)@)?([^/@\s]+)/?\s*)");
  std::string credentials;
  std::string authority;
  const absl::StatusOr<HostPort> address = RE2::FullMatch(std::string(url), kUrl, &credentials, &authority)
                                               ? HostPort::Parse(authority, 80)
                                               : absl::UnknownError("");
  if (!address.ok())
    return absl::InvalidArgumentError("must look like http://HOST:PORT or http://USER:PASSWORD@HOST:PORT");
  const std::unique_ptr<char, void (*)(void*)> decoded(curl_easy_unescape(nullptr, credentials.c_str(), 0, nullptr),
                                                       curl_free);
  return UpstreamProxy{*address, decoded.get()};
}

bool IsObviouslyPrivate(const std::string& host) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return HostPort{host, 0}.IsLoopback();
  const AddressList addresses(found, freeaddrinfo);
  return !IsPublicAddress(*found->ai_addr) || IsOnLocalNetwork(*found->ai_addr);
}

bool MayBePrivate(const HostPort& destination) {
  static const RE2 kPrivateName(
      R"([^.:]*\.?|.*\.(localhost|local|localdomain|internal|intranet|lan|home|corp|private|arpa)\.?)");
  if (RE2::FullMatch(destination.host, kPrivateName)) return true;
  // Behind a proxy, public names often cannot be looked up at all.
  const absl::StatusOr<AddressList> addresses = ResolveAddress(destination);
  for (const addrinfo* each = addresses.ok() ? addresses->get() : nullptr; each != nullptr; each = each->ai_next) {
    if (!IsPublicAddress(*each->ai_addr) || IsOnLocalNetwork(*each->ai_addr)) return true;
  }
  return false;
}

bool IsListedHost(const HostPort& destination, const std::vector<HostPort>& allowed) {
  return absl::c_any_of(allowed, [&](const HostPort& named) {
    return named.host == destination.host &&
           (named.port == 0 ? IsWebPort(destination.port) : named.port == destination.port);
  });
}

bool IsPublicAddress(const sockaddr& address) {
  const absl::Span<const uint8_t> bytes = BytesOf(address);
  const auto contains = [&](const Range& range) { return range.Contains(bytes); };
  if (address.sa_family == AF_INET) return absl::c_none_of(kSpecialIpv4, contains);
  return address.sa_family == AF_INET6 && contains(kGlobalIpv6) && absl::c_none_of(kTunnelledIpv6, contains);
}

bool IsOnLocalNetwork(const sockaddr& address) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return true;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> interfaces(first, freeifaddrs);
  const absl::Span<const uint8_t> bytes = BytesOf(address);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_netmask == nullptr || entry->ifa_addr->sa_family != address.sa_family)
      continue;
    const absl::Span<const uint8_t> own = BytesOf(*entry->ifa_addr);
    const absl::Span<const uint8_t> mask = BytesOf(*entry->ifa_netmask);
    bool same_network = true;
    for (std::size_t i = 0; i < mask.size(); ++i) same_network = same_network && ((bytes[i] ^ own[i]) & mask[i]) == 0;
    if (same_network) return true;
  }
  return false;
}

}  // namespace wheelfarm

#include "coordinator/execution/cluster_config.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <re2/re2.h>

#include "common/net/certificates.h"

namespace wheelfarm {
namespace {

// An error does not quote the entry, which may be a secret.
std::map<std::string, std::string> ReadPairs(const ConfigFile& table, const char* key, bool lower_names) {
  static const RE2 kPair(R"(\s*([\w.-]+)\s*=\s*([ -~]*?)\s*)");
  std::map<std::string, std::string> pairs;
  for (const std::string& text : table.Texts(key)) {
    std::string name;
    std::string value;
    if (!RE2::FullMatch(text, kPair, &name, &value)) table.Reject(key, "must be a list of \"NAME=VALUE\", in ASCII");
    if (!pairs.emplace(lower_names ? absl::AsciiStrToLower(name) : name, value).second)
      table.Reject(key, "has a name twice");
  }
  return pairs;
}

Endpoint ReadClusterEndpoint(const ConfigFile& table) {
  const std::string text = table.RequiredText("url");
  absl::string_view url = absl::StripSuffix(absl::StripAsciiWhitespace(text), "/");
  const bool is_tls = absl::ConsumePrefix(&url, "grpcs://");
  const bool has_scheme = is_tls || absl::ConsumePrefix(&url, "grpc://");
  const absl::StatusOr<HostPort> address = HostPort::Parse(std::string(url), /*default_port=*/is_tls ? 443 : 80);
  if (!has_scheme || !address.ok())
    table.Reject("url", "must look like \"grpcs://HOST:PORT\", or \"grpc://HOST:PORT\" without TLS");
  Endpoint endpoint{address.value_or(HostPort())};
  const fs::path ca_file = table.Path("ca_file");
  if (!is_tls) {
    if (!ca_file.empty()) table.Reject("ca_file", "is for a url that starts with grpcs://");
    return endpoint;
  }
  const absl::StatusOr<std::string> ca_pem = ReadCertificates(ca_file.empty() ? SystemCaFile() : ca_file);
  if (!ca_pem.ok()) table.Reject("ca_file", "must name the certificate of the cluster's CA, in PEM");
  endpoint.ca_pem = ca_pem.value_or("");
  return endpoint;
}

}  // namespace

ClusterConfig ClusterConfig::Read(const ConfigFile& table) {
  ClusterConfig config{ReadClusterEndpoint(table), table.Text("instance_name"), ReadPairs(table, "headers", true),
                       ReadPairs(table, "properties", false)};
  config.slots = static_cast<int>(table.Integer("slots", config.slots, 1, 1000));
  // With one image for all builds, results from one compiler would be cached as another's.
  if (absl::c_none_of(config.properties,
                      [](const auto& each) { return absl::StrContains(each.second, kFingerprintPlaceholder); })) {
    table.Reject(
        "properties",
        "must choose an image for each toolchain, such as [\"container-image=docker://REGISTRY/NAME:{fingerprint}\"]");
  }
  return config;
}

}  // namespace wheelfarm

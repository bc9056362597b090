#include "cli/login/login.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/util/json_util.h>
#include <re2/re2.h>

#include <iostream>

#include "cli/client/farm_client.h"
#include "cli/login/login_files.h"
#include "cli/login/prompt.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/certificates.h"
#include "common/net/credentials.h"
#include "common/net/http_client.h"
#include "common/net/url.h"
#include "wheelfarm/v1/http.pb.h"

namespace wheelfarm {
namespace {

constexpr std::size_t kMaxFarmInfoBytes = 1 << 20;

// The farm's HTTP port.
struct FarmSite {
  // Accepts a host alone, or the address of any of the dashboard's pages.
  static absl::StatusOr<FarmSite> Parse(const std::string& typed) {
    static const RE2 kPage(R"(/((jobs|wheels|workers|request|sign-in|variants)(/.*)?)?$)");
    std::string text(absl::StripAsciiWhitespace(typed));
    if (const absl::StatusOr<HostPort> bare = HostPort::Parse(text, /*default_port=*/7071); bare.ok())
      text = bare->ToString();
    std::optional<Url> url = Url::Parse(absl::StrContains(text, "://") ? text : "https://" + text);
    if (!url || url->credentials) {
      return absl::InvalidArgumentError(
          "give the dashboard's address, such as https://head.lab.example:7071, with no token in it");
    }
    RE2::Replace(&url->path, kPage, "");
    return FarmSite{absl::StrCat(url->is_https ? "https://" : "http://", url->address.ToString(), url->path),
                    url->address, url->is_https};
  }

  // Returns PERMISSION_DENIED if the server's certificate is not trusted.
  absl::StatusOr<v1::FarmInfo> GetInfo(HttpClient::Options options, const CancellationToken& stop) const {
    options.proxy = "";  // A lab's web proxy is not the way to its own coordinator.
    options.timeout = absl::Seconds(20);
    std::string body;
    const HttpClient::Response response =
        HttpClient(options).Perform({.url = url + "/api/v1/farm",
                                     .on_data =
                                         [&](int, absl::string_view bytes) {
                                           return body.append(bytes.data(), bytes.size()).size() <= kMaxFarmInfoBytes;
                                         },
                                     .keep_going = [&](int64_t) { return !stop.cancelled(); }});
    if (stop.cancelled()) return absl::CancelledError("interrupted");
    if (response.code == CURLE_PEER_FAILED_VERIFICATION)
      return absl::PermissionDeniedError(absl::StrCat("cannot trust ", url, ": ", response.error));
    if (response.code != CURLE_OK) {
      return absl::UnavailableError(absl::StrCat(
          "cannot reach a farm at ", url, " (", response.error, "); give the dashboard's address, with its port",
          response.was_connected
              ? is_https ? ", and with http:// if the farm has no TLS" : ", and with https:// if the farm has TLS"
              : ""));
    }
    v1::FarmInfo info;
    google::protobuf::util::JsonParseOptions lenient;
    lenient.ignore_unknown_fields = true;
    if (response.status == 200 && google::protobuf::util::JsonStringToMessage(body, &info, lenient).ok() &&
        Url::Parse(info.public_url())) {
      return info;
    }
    return absl::UnavailableError(absl::StrCat(
        url, " answers with status ", response.status,
        ", and not as a farm; give the dashboard's address, which is not the gRPC port, or upgrade the coordinator"));
  }

  std::string url;
  HostPort address;
  bool is_https = false;
};

// People paste a fingerprint with or without colons, and sometimes with the label that openssl prints.
std::string FingerprintDigits(const std::string& text) {
  std::string digits = absl::AsciiStrToUpper(text);
  RE2::GlobalReplace(&digits, R"(^.*=|^\s*SHA-?256|[\s:])", "");
  return digits;
}

absl::Status ConfirmCa(const std::string& ca_pem, const std::string& expected, const CancellationToken& stop) {
  const std::string fingerprint = FingerprintOf(ca_pem);
  if (!expected.empty()) {
    if (FingerprintDigits(expected) == FingerprintDigits(fingerprint)) return absl::OkStatus();
    return absl::PermissionDeniedError(absl::StrCat(
        "the farm's CA has the fingerprint ", fingerprint,
        ", which is not the one given; check both the address and the fingerprint with the farm's administrator"));
  }
  if (FingerprintOf(ReadFile(UserFiles::Locate().ca).value_or("")) == fingerprint) return absl::OkStatus();
  if (!IsInputATerminal()) {
    return absl::PermissionDeniedError(
        absl::StrCat("the farm's CA has the fingerprint ", fingerprint,
                     "; compare it with the one from the farm's administrator, and give that one with --fingerprint"));
  }
  const std::string question = absl::StrCat("The farm has its own CA, with this SHA-256 fingerprint:\n  ", fingerprint,
                                            "\nIs that the fingerprint from the farm's administrator? [y/N] ");
  ASSIGN_OR_RETURN(const std::string answer, Prompt(question, /*is_secret=*/false, stop));
  if (LowerAndTrim(answer) == "y" || LowerAndTrim(answer) == "yes") return absl::OkStatus();
  return absl::PermissionDeniedError("the CA was not confirmed, so nothing was changed");
}

// Returns the CA that the user has confirmed, or an empty string if the farm needs none of its own. pip will trust this
// CA for every host, so it is confirmed even if the system already trusts the connection that it came by.
absl::StatusOr<std::string> EstablishTrust(const FarmSite& site, const std::string& fingerprint,
                                           const CancellationToken& stop) {
  const absl::StatusOr<v1::FarmInfo> verified = site.GetInfo({}, stop);
  ASSIGN_OR_RETURN(const v1::FarmInfo offered, absl::IsPermissionDenied(verified.status())
                                                   ? site.GetInfo({.skips_verification = true}, stop)
                                                   : verified);
  std::string ca_pem;
  for (const Certificate& certificate : ParseCertificates(offered.ca_pem())) ca_pem += AsPem(certificate);
  if (!ca_pem.empty()) {
    RETURN_IF_ERROR(ConfirmCa(ca_pem, fingerprint, stop));
    return ca_pem;
  }
  if (!verified.ok()) {
    return absl::PermissionDeniedError(
        absl::StrCat(verified.status().message(), "; the farm's administrator must name its CA with --tls-ca"));
  }
  if (fingerprint.empty()) return ca_pem;
  return absl::PermissionDeniedError(site.url + " has no CA of its own to match the fingerprint; check the address");
}

absl::StatusOr<std::string> AskForToken(const v1::FarmInfo& info, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const std::string answer, Prompt(info.private_reads() ? "Token: " : "Token, or none only to read: ",
                                                    /*is_secret=*/true, stop));
  if (!absl::StripAsciiWhitespace(answer).empty()) return CleanToken(answer, "the input");
  if (!info.private_reads()) return "";
  return absl::UnauthenticatedError(
      "this farm needs a token, typed or on standard input; an administrator makes one with 'wheelfarm admin token'");
}

}  // namespace

absl::StatusOr<v1::Login> LogIn(const std::string& url, const std::string& fingerprint, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const FarmSite site, FarmSite::Parse(url));
  StoredLogin login;
  ASSIGN_OR_RETURN(login.ca_pem, EstablishTrust(site, fingerprint, stop));
  // A proxy in front of the HTTP port may have a certificate from one of the system's CAs.
  const std::string system_pem = ReadCertificates(SystemCaFile()).value_or("");
  HttpClient::Options trusted{.ca_pem = login.ca_pem + system_pem};
  ASSIGN_OR_RETURN(v1::FarmInfo info, site.GetInfo(trusted, stop));
  login.has_tls = info.tls();
  login.coordinator = {site.address.host, info.grpc_port()};
  if (!info.public_grpc().empty()) {
    ASSIGN_OR_RETURN(login.coordinator, HostPort::Parse(info.public_grpc()));
  }
  if ((!site.is_https && !site.address.IsLoopback()) || (!info.tls() && !login.coordinator.IsLoopback()))
    std::cerr << "This farm has no TLS, so a token crosses the network unencrypted.\n";

  ASSIGN_OR_RETURN(login.token, AskForToken(info, stop));
  const std::string grpc_pem = !info.tls() ? "" : login.ca_pem.empty() ? system_pem : login.ca_pem;
  RETURN_IF_ERROR(FarmClient::Connect({login.coordinator, login.token, grpc_pem}, stop)->Ping());
  if (!login.token.empty()) trusted.headers = {"Authorization: Bearer " + login.token};
  ASSIGN_OR_RETURN(info, site.GetInfo(trusted, stop));
  if (info.role() == v1::Token::WORKER || info.role() == v1::Token::CACHE) {
    return absl::PermissionDeniedError(absl::StrCat("that is a ", FormatEnumName(v1::Token::Role_Name(info.role())),
                                                    " token; give a reader's, a submitter's or an administrator's"));
  }
  if (info.private_reads()) login.pip_host = absl::AsciiStrToLower(Url::Parse(info.public_url())->address.host);

  ASSIGN_OR_RETURN(const std::vector<fs::path> files, SaveLogin(login, UserFiles::Locate()));
  v1::Login result;
  result.set_url(site.url);
  result.set_user(info.user());
  for (const fs::path& file : files) result.add_files(file);
  return result;
}

}  // namespace wheelfarm

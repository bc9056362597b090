#include "cli/admin/ca.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arpa/inet.h>
#include <openssl/ec.h>
#include <openssl/x509v3.h>

#include <array>
#include <set>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/net/address.h"
#include "common/net/certificates.h"

namespace wheelfarm {
namespace {

constexpr int kCaDays = 20 * 365;
// macOS accepts no longer lifetime.
constexpr int kServerDays = 824;

struct KeyedCertificate {
  Certificate certificate{nullptr, X509_free};
  PrivateKey key{nullptr, EVP_PKEY_free};
};

// A null `issuer` makes a self-signed certificate. It is valid from yesterday, since clocks differ.
absl::StatusOr<KeyedCertificate> IssueCertificate(const std::string& name, int days, const KeyedCertificate* issuer,
                                                  const std::vector<std::pair<int, std::string>>& extensions) {
  KeyedCertificate issued{{X509_new(), X509_free}, {EVP_EC_gen("P-256"), EVP_PKEY_free}};
  const KeyedCertificate& signer = issuer == nullptr ? issued : *issuer;
  X509* certificate = issued.certificate.get();
  bool ok = issued.key != nullptr && X509_set_version(certificate, X509_VERSION_3) == 1 &&
            ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), std::stoull(RandomHex(8), nullptr, 16)) == 1 &&
            X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, nullptr) != nullptr &&
            X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, nullptr) != nullptr &&
            X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                       reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) == 1 &&
            X509_set_issuer_name(certificate, X509_get_subject_name(signer.certificate.get())) == 1 &&
            X509_set_pubkey(certificate, issued.key.get()) == 1;
  X509V3_CTX context;
  X509V3_set_ctx(&context, signer.certificate.get(), certificate, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    X509_EXTENSION* extension = ok ? X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()) : nullptr;
    ok = extension != nullptr && X509_add_ext(certificate, extension, -1) == 1;
    X509_EXTENSION_free(extension);
  }
  if (ok && X509_sign(certificate, signer.key.get(), EVP_sha256()) > 0) return issued;
  return absl::InternalError("OpenSSL could not make a certificate");
}

// The key is written first, so that no certificate is ever without its key.
absl::Status SaveCertificate(const KeyedCertificate& issued, const fs::path& certificate_file,
                             const fs::path& key_file) {
  RETURN_IF_ERROR(WriteFileAtomically(key_file, AsPem(issued.key), 0600));
  return WriteFileAtomically(certificate_file, AsPem(issued.certificate));
}

absl::StatusOr<KeyedCertificate> LoadOrCreateCa(const fs::path& certificate_file, const fs::path& key_file) {
  if (PathExists(certificate_file)) {
    const absl::StatusOr<ServerIdentity> loaded = ServerIdentity::Load(certificate_file, key_file);
    if (loaded.ok())
      return KeyedCertificate{std::move(ParseCertificates(loaded->certificates).front()), ParseKey(loaded->key)};
    return absl::InvalidArgumentError(
        absl::StrCat("the CA in ", certificate_file.string(), " is out of date, or ", key_file.string(),
                     " is not its key; put the key back, or give a new directory for a new CA"));
  }
  ASSIGN_OR_RETURN(KeyedCertificate ca, IssueCertificate("Wheelfarm lab CA " + RandomHex(4), kCaDays, nullptr,
                                                         {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                                          {NID_key_usage, "critical,keyCertSign,cRLSign"},
                                                          {NID_subject_key_identifier, "hash"}}));
  RETURN_IF_ERROR(SaveCertificate(ca, certificate_file, key_file));
  return ca;
}

// Returns a subject alternative name as OpenSSL's config writes it: "DNS:head", or "IP:10.0.0.1".
absl::StatusOr<std::string> AlternativeName(const std::string& typed) {
  std::array<unsigned char, sizeof(in6_addr)> bytes{};
  const absl::StatusOr<HostPort> parsed = HostPort::Parse(typed, /*default_port=*/0);
  const std::string host = parsed.ok() ? parsed->host : LowerAndTrim(typed);
  if (inet_pton(AF_INET, host.c_str(), bytes.data()) == 1 || inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1)
    return "IP:" + host;
  if (parsed.ok() && host.size() <= 253) return "DNS:" + host;
  return absl::InvalidArgumentError(Quoted(typed) +
                                    " is not a host; give --host a name or an address, such as head.lab.example");
}

std::vector<std::string> HostsInCertificate(const fs::path& certificate_file) {
  const std::vector<Certificate> certificates = ParseCertificates(ReadFile(certificate_file).value_or(""));
  if (certificates.empty()) return {};
  const std::unique_ptr<GENERAL_NAMES, void (*)(GENERAL_NAMES*)> names(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificates.front().get(), NID_subject_alt_name, nullptr, nullptr)),
      GENERAL_NAMES_free);
  std::vector<std::string> hosts;
  for (int index = 0; index < sk_GENERAL_NAME_num(names.get()); ++index) {
    const GENERAL_NAME& name = *sk_GENERAL_NAME_value(names.get(), index);
    if (name.type == GEN_DNS) hosts.emplace_back(name.d.dNSName->data, name.d.dNSName->data + name.d.dNSName->length);
    if (name.type != GEN_IPADD || (name.d.iPAddress->length != 4 && name.d.iPAddress->length != 16)) continue;
    std::array<char, INET6_ADDRSTRLEN> text{};
    hosts.emplace_back(inet_ntop(name.d.iPAddress->length == 4 ? AF_INET : AF_INET6, name.d.iPAddress->data,
                                 text.data(), text.size()));
  }
  return hosts;
}

}  // namespace

absl::StatusOr<v1::Certificates> MakeCertificates(const fs::path& directory, const std::vector<std::string>& hosts) {
  v1::Certificates files;
  files.set_ca_file(directory / "ca.pem");
  files.set_cert_file(directory / "coordinator.pem");
  files.set_key_file(directory / "coordinator.key");
  files.set_ca_is_new(!PathExists(files.ca_file()));
  std::set<std::string> names;
  for (const std::string& host : hosts) {
    ASSIGN_OR_RETURN(const std::string name, AlternativeName(host));
    names.insert(name);
  }
  std::vector<std::string> implied_hosts = HostsInCertificate(files.cert_file());
  implied_hosts.insert(implied_hosts.end(), {HostName(), "localhost", "127.0.0.1", "::1"});
  for (const std::string& host : implied_hosts) names.insert(AlternativeName(host).value_or("DNS:localhost"));

  if (const absl::Status status = MakeDirectories(directory); !status.ok())
    return absl::InvalidArgumentError(absl::StrCat(status.message(), "; name a writable directory"));
  ASSIGN_OR_RETURN(const KeyedCertificate ca, LoadOrCreateCa(files.ca_file(), directory / "ca.key"));
  ASSIGN_OR_RETURN(const KeyedCertificate server,
                   IssueCertificate("Wheelfarm coordinator", kServerDays, &ca,
                                    {{NID_basic_constraints, "critical,CA:FALSE"},
                                     {NID_key_usage, "critical,digitalSignature"},
                                     {NID_ext_key_usage, "serverAuth"},
                                     {NID_subject_key_identifier, "hash"},
                                     {NID_authority_key_identifier, "keyid,issuer"},
                                     {NID_subject_alt_name, absl::StrJoin(names, ",")}}));
  RETURN_IF_ERROR(SaveCertificate(server, files.cert_file(), files.key_file()));
  files.set_ca_fingerprint(FingerprintOf(AsPem(ca.certificate)));
  files.set_expires(absl::FormatTime("%Y-%m-%d", ExpiryOf(server.certificate), absl::UTCTimeZone()));
  return files;
}

}  // namespace wheelfarm

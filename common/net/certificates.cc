#include "common/net/certificates.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include "common/base/digest.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace wheelfarm {
namespace {

using Buffer = std::unique_ptr<BIO, int (*)(BIO*)>;

Buffer NewBuffer() { return {BIO_new(BIO_s_mem()), BIO_free}; }

// Mail and web pages indent lines and double line breaks, and OpenSSL accepts neither.
Buffer BufferWith(absl::string_view bytes) {
  const std::string text = DecodeTextFile(bytes);
  Buffer buffer = NewBuffer();
  for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"), absl::SkipWhitespace()))
    BIO_puts(buffer.get(), absl::StrCat(absl::StripAsciiWhitespace(line), "\n").c_str());
  return buffer;
}

std::string TextIn(const Buffer& buffer) {
  char* bytes = nullptr;
  const std::size_t size = BIO_get_mem_data(buffer.get(), &bytes);
  return {bytes, size};
}

// Without this callback, OpenSSL would ask for a passphrase at the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*is_writing*/, void* /*unused*/) { return -1; }

absl::Status InvalidTlsFileError(absl::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(why, "; 'wheelfarm admin certs' makes the files for TLS"));
}

absl::StatusOr<std::string> ReadTlsFile(const fs::path& path) {
  absl::StatusOr<std::string> bytes = ReadFile(path);
  return bytes.ok() ? bytes : InvalidTlsFileError(bytes.status().message());
}

}  // namespace

std::vector<Certificate> ParseCertificates(absl::string_view bytes) {
  const Buffer buffer = BufferWith(bytes);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(buffer.get(), nullptr, NoPassphrase, nullptr))
    certificates.emplace_back(next, X509_free);
  ERR_clear_error();  // The end of the file counts as one, and would confuse this thread's next handshake.
  return certificates;
}

PrivateKey ParseKey(absl::string_view bytes) {
  PrivateKey key(PEM_read_bio_PrivateKey(BufferWith(bytes).get(), nullptr, NoPassphrase, nullptr), EVP_PKEY_free);
  ERR_clear_error();
  return key;
}

std::string AsPem(const Certificate& certificate) {
  const Buffer buffer = NewBuffer();
  PEM_write_bio_X509(buffer.get(), certificate.get());
  return TextIn(buffer);
}

std::string AsPem(const PrivateKey& key) {
  const Buffer buffer = NewBuffer();
  PEM_write_bio_PrivateKey(buffer.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  return TextIn(buffer);
}

absl::Time ExpiryOf(const Certificate& certificate) {
  std::tm time{};
  ASN1_TIME_to_tm(X509_get0_notAfter(certificate.get()), &time);
  return absl::FromTM(time, absl::UTCTimeZone());
}

std::string FingerprintOf(absl::string_view pem) {
  const Buffer buffer = NewBuffer();
  for (const Certificate& certificate : ParseCertificates(pem)) i2d_X509_bio(buffer.get(), certificate.get());
  return absl::StrJoin(absl::StrSplit(absl::AsciiStrToUpper(Sha256Hex(TextIn(buffer))), absl::ByLength(2)), ":");
}

std::string PublicKeyPinOf(absl::string_view pem) {
  const Buffer buffer = NewBuffer();
  i2d_X509_PUBKEY_bio(buffer.get(), X509_get_X509_PUBKEY(ParseCertificates(pem).at(0).get()));
  Sha256 hash;
  hash.Add(TextIn(buffer));
  return "sha256//" + absl::Base64Escape(hash.FinishRaw());
}

absl::StatusOr<std::string> ReadCertificates(const fs::path& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadTlsFile(path));
  std::string pem;
  for (const Certificate& certificate : ParseCertificates(bytes)) pem += AsPem(certificate);
  if (pem.empty()) return InvalidTlsFileError(path.string() + " holds no certificate in PEM");
  return pem;
}

absl::StatusOr<ServerIdentity> ServerIdentity::Load(const fs::path& certificate_file, const fs::path& key_file) {
  ASSIGN_OR_RETURN(const std::string certificates, ReadCertificates(certificate_file));
  ASSIGN_OR_RETURN(const std::string key_bytes, ReadTlsFile(key_file));
  const PrivateKey key = ParseKey(key_bytes);
  if (key == nullptr)
    return InvalidTlsFileError(key_file.string() + " holds no private key in PEM without a passphrase");
  const Certificate leaf = std::move(ParseCertificates(certificates).front());
  if (X509_check_private_key(leaf.get(), key.get()) != 1)
    return InvalidTlsFileError(absl::StrCat(key_file.string(), " is not the key of ", certificate_file.string()));
  const absl::Time expiry = ExpiryOf(leaf);
  if (expiry < absl::Now())
    return InvalidTlsFileError(certificate_file.string() +
                               absl::FormatTime(" ran out on %Y-%m-%d", expiry, absl::UTCTimeZone()));
  return ServerIdentity{certificates, AsPem(key), expiry};
}

fs::path SystemCaFile() {
  for (const char* usual :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (PathExists(usual)) return usual;
  }
  return {};
}

}  // namespace wheelfarm

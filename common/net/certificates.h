// Reads and writes the certificates and keys that TLS needs.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>
#include <absl/time/time.h>
#include <openssl/types.h>

#include <memory>
#include <string>
#include <vector>

#include "common/base/files.h"

namespace wheelfarm {

// These own OpenSSL's objects.
using Certificate = std::unique_ptr<X509, void (*)(X509*)>;
using PrivateKey = std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)>;

// These parse the bytes of a PEM file. ParseKey returns null if there is no key, or if the key has a passphrase.
std::vector<Certificate> ParseCertificates(absl::string_view bytes);
PrivateKey ParseKey(absl::string_view bytes);

std::string AsPem(const Certificate& certificate);
std::string AsPem(const PrivateKey& key);

absl::Time ExpiryOf(const Certificate& certificate);

// Returns the SHA-256 of the certificates in `pem`, in the notation of browsers and of `openssl x509 -fingerprint`.
std::string FingerprintOf(absl::string_view pem);

// Returns the value for curl's --pinnedpubkey that accepts only the key of the first certificate in `pem`.
std::string PublicKeyPinOf(absl::string_view pem);

// The functions below return INVALID_ARGUMENT, naming the file, for every error.

// Returns the file's certificates as clean PEM, whatever editor saved the file.
absl::StatusOr<std::string> ReadCertificates(const fs::path& path);

// The certificate chain and private key with which a server proves its identity.
struct ServerIdentity {
  // Fails unless the key belongs to the first certificate and that certificate has not expired.
  static absl::StatusOr<ServerIdentity> Load(const fs::path& certificate_file, const fs::path& key_file);

  // The chain and the key are both PEM.
  std::string certificates;
  std::string key;
  absl::Time expiry;
};

// Returns the file with the CAs that this machine trusts, or an empty path if it has none.
fs::path SystemCaFile();

}  // namespace wheelfarm

// These own OpenSSL's objects.
#pragma once

#include <absl/strings/string_view.h>
#include <absl/time/time.h>
#include <openssl/types.h>

#include <memory>
#include <string>
#include <vector>

namespace wheelfarm {

using Certificate = std::unique_ptr<X509, void (*)(X509*)>;
using PrivateKey = std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)>;

// These parse the bytes of a PEM file. ParseKey returns null if there is no key, or if the key has a passphrase.
std::vector<Certificate> ParseCertificates(absl::string_view bytes);
PrivateKey ParseKey(absl::string_view bytes);

std::string AsPem(const Certificate& certificate);
std::string AsPem(const PrivateKey& key);

absl::Time ExpiryOf(const Certificate& certificate);

}  // namespace wheelfarm

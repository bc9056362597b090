#include "common/wheel/record.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <openssl/evp.h>
#include <re2/re2.h>

#include <array>

#include "common/wheel/zip_layout.h"

namespace wheelfarm {
namespace {

// The format asks for SHA-256 or better.
const EVP_MD* AlgorithmOf(absl::string_view hash) {
  const absl::string_view name = hash.substr(0, hash.find('='));
  return name == "sha256" ? EVP_sha256() : name == "sha384" ? EVP_sha384() : name == "sha512" ? EVP_sha512() : nullptr;
}

}  // namespace

RecordChecker::RecordChecker(const Entry& entry) : entry_(entry), context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const EVP_MD* algorithm = AlgorithmOf(entry.hash);
  if (algorithm == nullptr || EVP_DigestInit_ex(context_.get(), algorithm, nullptr) != 1) context_.reset();
}

void RecordChecker::Add(absl::string_view bytes) {
  if (context_ != nullptr) EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  size_bytes_ += std::ssize(bytes);
}

absl::Status RecordChecker::Finish() {
  if (context_ == nullptr) return absl::InvalidArgumentError("has no SHA-256 or stronger hash in RECORD");
  std::array<char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), reinterpret_cast<unsigned char*>(digest.data()), &size);
  const std::vector<absl::string_view> parts = absl::StrSplit(entry_.hash, '=');  // Some tools keep the padding.
  if (parts.size() < 2 || parts[1] != absl::WebSafeBase64Escape({digest.data(), size}))
    return absl::InvalidArgumentError("does not match its hash in RECORD");
  if (!entry_.size.empty() && entry_.size != std::to_string(size_bytes_))
    return absl::InvalidArgumentError("does not match its size in RECORD");
  return absl::OkStatus();
}

absl::StatusOr<std::map<std::string, RecordChecker::Entry>> ParseRecord(absl::string_view text) {
  // Old tools left a path with commas unquoted.
  static const RE2 kRow(R"re((?:"((?:[^"]|"")+)"|([^"].*)),"?([\w=-]*)"?,"?(\d*)"?)re", RE2::Latin1);
  std::map<std::string, RecordChecker::Entry> rows;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripTrailingAsciiWhitespace(line);
    if (line.empty()) continue;
    std::string quoted;
    std::string plain;
    RecordChecker::Entry entry;
    if (!RE2::FullMatch({line.data(), line.size()}, kRow, &quoted, &plain, &entry.hash, &entry.size))
      return absl::InvalidArgumentError(absl::StrCat("line ", number, " of its RECORD is not PATH,HASH,SIZE"));
    const auto [known, is_new] = rows.emplace(plain + absl::StrReplaceAll(quoted, {{"\"\"", "\""}}), entry);
    if (known->second.hash != entry.hash)
      return absl::InvalidArgumentError(absl::StrCat("line ", number, " of its RECORD gives a file a second hash"));
    if (rows.size() > kMaxMembers) return absl::InvalidArgumentError("its RECORD lists too many files");
  }
  return rows;
}

}  // namespace wheelfarm

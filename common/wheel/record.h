// Reads a wheel's RECORD file, which has the digest and size of each of the wheel's files.
#pragma once

#include <absl/status/statusor.h>
#include <openssl/types.h>

#include <map>
#include <memory>
#include <string>

namespace wheelfarm {

// Checks a file's bytes against its entry in RECORD. The entry must outlive the checker.
class RecordChecker {
 public:
  struct Entry {
    // The hash has the form "sha256=DIGEST".
    std::string hash;
    std::string size;
  };

  explicit RecordChecker(const Entry& entry);

  void Add(absl::string_view bytes);
  // Returns INVALID_ARGUMENT if the bytes differ from the entry. The message is worded to follow the file's name.
  absl::Status Finish();

 private:
  const Entry& entry_;
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
  int64_t size_bytes_ = 0;
};

// Returns the entries by path, or INVALID_ARGUMENT with the number of a malformed line.
absl::StatusOr<std::map<std::string, RecordChecker::Entry>> ParseRecord(absl::string_view text);

}  // namespace wheelfarm

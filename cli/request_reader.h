#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "cli/farm_client.h"
#include "cli/local_tree.h"
#include "cli/spec_flags.h"
#include "common/catalog/catalog.h"

namespace wheelfarm {

// Makes requests of flags. It does what only the asker's machine can: it reads patches, trees, requirements files and
// profiles, each once, and looks at its own CPU.
class RequestReader {
 public:
  // Relative paths start at `base`.
  explicit RequestReader(fs::path base = {}) : base_(std::move(base)) {}

  absl::StatusOr<v1::Request> Read(const SpecFlags& flags);

  // What was read from a machine's text goes to standard error, unless the caller shows it in another way.
  RequestReader& WithoutNotes() {
    prints_notes_ = false;
    return *this;
  }

  bool has_files() const { return !patches_.empty() || !trees_.empty(); }

  // Sends the patches and trees that the requests so far have named.
  absl::Status UploadFiles(FarmClient& client) const;

 private:
  absl::Status ReadOne(const std::string& flag, const std::string& value, v1::Request& request);
  absl::Status ReadPatchInto(const std::string& name, v1::Patch& patch);
  absl::Status ReadTree(v1::Request& request);
  absl::StatusOr<v1::Machine> ReadMachine(const std::string& name);
  absl::Status ReadNativeIsa(v1::Request& request);
  absl::StatusOr<const Catalog*> ShippedCatalog();
  fs::path PathOf(const std::string& name) const;

  fs::path base_;
  bool prints_notes_ = true;
  std::optional<Catalog> catalog_;
  // By name: the digest and the text.
  std::map<std::string, std::pair<std::string, std::string>> patches_;
  // By directory and ref: the digest and the files.
  std::map<std::pair<fs::path, std::string>, std::pair<std::string, LocalTree>> trees_;
  std::map<std::string, v1::Machine> machines_;
};

}  // namespace wheelfarm

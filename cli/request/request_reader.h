#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "cli/client/farm_client.h"
#include "cli/request/local_tree.h"
#include "common/catalog/catalog.h"
#include "common/matrix/request_args.h"

namespace wheelfarm {

// Turns flags into requests. It does the part that only the user's machine can do: it reads patches, source trees,
// requirements files and machine profiles, and probes this machine. Patches, trees and profiles are read only once,
// however many requests name them.
class RequestReader {
 public:
  // Relative paths are resolved against `base`.
  explicit RequestReader(fs::path base = {}) : base_(std::move(base)) {}

  absl::StatusOr<v1::Request> Read(const RequestArgs& args);

  // Reads a value of --for that is not the name of one of the farm's machines.
  absl::StatusOr<v1::Machine> ReadMachine(const std::string& name);

  // Stops Read from printing a machine profile's notes on standard error, for a caller that shows them itself.
  RequestReader& WithoutNotes() {
    prints_notes_ = false;
    return *this;
  }

  bool has_files() const { return !patches_.empty() || !trees_.empty(); }

  // Uploads the patches and trees that the requests so far have named. Returns ABORTED if a tree has changed since.
  absl::Status UploadFiles(FarmClient& client) const;

 private:
  struct Patch {
    std::string sha256;
    std::string text;
  };
  struct Tree {
    std::string sha256;
    LocalTree files;
  };

  absl::Status ReadFlag(const std::string& flag, const std::string& value, v1::Request& request);
  absl::Status ReadPatchInto(const std::string& name, v1::Patch& patch);
  absl::Status ReadTree(v1::Request& request);
  absl::Status ReadNativeIsa(v1::Request& request);
  absl::StatusOr<const Catalog*> ShippedCatalog();
  fs::path ResolvePath(const std::string& name) const;

  fs::path base_;
  bool prints_notes_ = true;
  std::optional<Catalog> catalog_;
  // Patches and machines are keyed by the name that was typed, and trees by their directory and ref.
  std::map<std::string, Patch> patches_;
  std::map<std::string, v1::Machine> machines_;
  std::map<std::pair<fs::path, std::string>, Tree> trees_;
};

}  // namespace wheelfarm

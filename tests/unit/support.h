#pragma once

#include <absl/status/statusor.h>
#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <stdexcept>
#include <string>

#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/spec/resolve.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// For steps that a test depends on; an error ends the test.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename Value>
Value Must(absl::StatusOr<Value> result) {
  Must(result.status());
  return *std::move(result);
}

template <typename Message>
Message Proto(const std::string& text) {
  Message message;
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) throw std::runtime_error("bad proto: " + text);
  return message;
}

class TempDirectory {
 public:
  TempDirectory() : path_(fs::temp_directory_path() / ("wheelfarm-test-" + RandomHex(8))) {
    fs::create_directory(path_);
  }
  ~TempDirectory() { RemoveTree(path_).IgnoreError(); }

  const fs::path& path() const { return path_; }
  fs::path operator/(const std::string& name) const { return path_ / name; }

  fs::path Write(const std::string& name, absl::string_view contents) const {
    Must(MakeDirectories((path_ / name).parent_path()));
    Must(WriteFileAtomically(path_ / name, contents));
    return path_ / name;
  }

 private:
  fs::path path_;
};

inline const Catalog& ShippedCatalog() {
  static const Catalog kCatalog = Must(Catalog::Load());
  return kCatalog;
}

// From a Request in protobuf's text format.
inline absl::StatusOr<Order> OrderFor(const std::string& request) {
  const absl::StatusOr<ParsedRequest> parsed = ParseRequest(Proto<v1::Request>(request), ShippedCatalog());
  if (!parsed.ok()) return parsed.status();
  return ResolveBuild(*parsed, ShippedCatalog(), [](const fs::path&) { return Sha256Hex("tree"); });
}

// One that can build the sample, changed by `more`.
inline v1::Worker SampleWorker(const std::string& name, const std::string& more = "") {
  auto worker = Proto<v1::Worker>(R"(
      online: true
      machine { cores: 8 memory_mb: 16000 free_disk_mb: 100000 cpu_features: "sse3" }
      toolchains { name: "host" fingerprint: "print" python: "3.11.2" bazel: "4.2.3" gcc: "12.2.0" cuda: "13.0" })");
  worker.set_id(name);
  worker.set_name(name);
  worker.MergeFrom(Proto<v1::Worker>(more));
  return worker;
}

}  // namespace wheelfarm

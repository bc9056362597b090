// Helpers that all the unit tests share.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <re2/re2.h>

#include <stdexcept>
#include <string>

#include "common/base/digest.h"
#include "common/base/files.h"
#include "common/request/request_flags.h"
#include "common/resolver/job_template.h"
#include "common/resolver/resolve.h"
#include "common/spec/identity.h"
#include "wheelfarm/v1/machine.pb.h"

namespace wheelfarm {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Ends the test if a step that it depends on has failed.
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename Value>
Value Must(absl::StatusOr<Value> result) {
  Must(result.status());
  return *std::move(result);
}

// Parses protobuf's text format.
template <typename Message>
Message Proto(const std::string& text) {
  Message message;
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) throw std::runtime_error("bad proto: " + text);
  return message;
}

// A new directory, which the destructor removes.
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

// Parses flags as a shell would. A patch's contents are its name, and --for takes a Machine in protobuf's text format.
inline v1::Request RequestOf(const std::string& flags) {
  static const RE2 kFlag(R"(\s*--([a-z-]+)(?:(?:=| +)(?:'([^']*)'|(\S+)))?)");
  v1::Request request;
  const std::string rest = absl::StrReplaceAll(flags, {{"--sample", ""}, {" '--bazel-flag=", " --bazel-flag '"}});
  request.set_sample(absl::StrContains(flags, "--sample"));
  re2::StringPiece input(rest);
  for (std::string flag, quoted, value; RE2::Consume(&input, kFlag, &flag, &quoted, &value);) {
    value += quoted;
    if (flag == "patch" || flag == "toolchain-patch") {
      v1::Patch& patch = *(flag == "patch" ? request.add_patch() : request.add_toolchain_patch());
      patch.set_name(value);
      patch.set_sha256(Sha256Hex(value));
    } else if (flag == "for") {
      (*request.add_machines() = Proto<v1::Machine>(value)).set_name(value);
    } else if (!SetTextField(flag, value, request)) {
      throw std::runtime_error("no such flag: " + flag);
    }
  }
  if (input.as_string().find_first_not_of(' ') != std::string::npos) throw std::runtime_error("bad flags: " + flags);
  for (const char* feature : {"sse4.2", "avx2", "fma", "avx512f", "avx512vnni"}) request.add_native_isa(feature);
  return request;
}

inline absl::StatusOr<v1::PlanResponse> ResolveFlags(const std::string& flags,
                                                     const Catalog& catalog = ShippedCatalog()) {
  return ResolveRequest(RequestOf(flags), catalog, [](const fs::path&) { return Sha256Hex("tree"); });
}

inline JobTemplate JobTemplateFor(const std::string& flags, const Catalog& catalog = ShippedCatalog()) {
  const v1::PlanResponse plan = Must(ResolveFlags(flags, catalog));
  Must(CheckNotRefused(plan));
  return JobTemplate::For(plan.spec(), plan.needs(), catalog);
}

// Returns a worker that can build the sample, with the text-format fields of `overrides` merged in.
inline v1::Worker SampleWorker(const std::string& name, const std::string& overrides = "") {
  auto worker = Proto<v1::Worker>(R"(
      online: true
      machine { cores: 8 memory_mb: 16000 free_disk_mb: 100000 cpu_features: "sse3" }
      toolchains { name: "host" python: "3.11.2" bazel: "4.2.3" gcc: "12.2.0" cuda: "13.0"
                   glibc: "2.36" })");
  worker.set_id(name);
  worker.set_name(name);
  worker.set_spec_edition(kSpecEdition);
  worker.MergeFrom(Proto<v1::Worker>(overrides));
  return worker;
}

}  // namespace wheelfarm

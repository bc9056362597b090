#include "cli/request/request_reader.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <re2/re2.h>

#include <iostream>

#include "cli/request/user_files.h"
#include "common/base/digest.h"
#include "common/base/process.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/machine/probe.h"
#include "common/machine/profile.h"
#include "common/request/request_flags.h"
#include "common/spec/tree_archive.h"

namespace wheelfarm {
namespace {

// Protobuf takes only valid UTF-8. The text that this changes is refused later, with a proper message.
std::string ToValidUtf8(absl::string_view text) { return PrintableLine(text, std::numeric_limits<std::size_t>::max()); }

// A profile may also come through a pipe.
bool IsFile(const fs::path& path) {
  std::error_code error;
  return PathExists(path) && !fs::is_directory(path, error);
}

absl::Status UploadAndVerify(FarmClient& client, const std::string& sha256,
                             absl::FunctionRef<absl::Status(ByteSink)> produce) {
  ASSIGN_OR_RETURN(const std::string stored, client.UploadBytes(produce));
  return stored == sha256 ? absl::OkStatus()
                          : absl::AbortedError("the source tree changed while it was being sent; try again");
}

}  // namespace

absl::StatusOr<v1::Request> RequestReader::Read(const RequestArgs& args) {
  v1::Request request;
  for (const auto& [flag, values] : args) {
    const bool is_list = flag == "caps" || flag == "isa";
    for (const std::string& value : is_list ? std::vector{absl::StrJoin(values, " ")} : values)
      RETURN_IF_ERROR(ReadFlag(flag, value, request));
  }
  RETURN_IF_ERROR(ReadTree(request));
  RETURN_IF_ERROR(ReadNativeIsa(request));
  return request;
}

absl::Status RequestReader::ReadFlag(const std::string& flag, const std::string& value, v1::Request& request) {
  std::error_code error;
  if (flag == "sample") {
    request.set_sample(true);
  } else if (flag == "patch" || flag == "toolchain-patch") {
    return ReadPatchInto(value, *(flag == "patch" ? request.add_patch() : request.add_toolchain_patch()));
  } else if (flag == "for" && IsMachineName(LowerAndTrim(value)) && !IsFile(ResolvePath(value))) {
    request.add_machine_names(LowerAndTrim(value));
  } else if (flag == "for") {
    ASSIGN_OR_RETURN(*request.add_machines(), ReadMachine(value));
  } else if (flag == "pip" && fs::is_regular_file(ResolvePath(value), error)) {
    ASSIGN_OR_RETURN(const std::vector<std::string> requirements, ReadRequirements(ResolvePath(value)));
    request.mutable_pip()->Add(requirements.begin(), requirements.end());
  } else if (!SetTextField(flag, ToValidUtf8(value), request)) {
    return absl::InternalError("a request has no field for --" + flag);
  }
  return absl::OkStatus();
}

absl::Status RequestReader::ReadPatchInto(const std::string& name, v1::Patch& patch) {
  if (!patches_.contains(name)) {
    ASSIGN_OR_RETURN(const std::string text, ReadPatch(ResolvePath(name)));
    patches_[name] = {Sha256Hex(text), text};
  }
  patch.set_name(ToValidUtf8(name));
  patch.set_sha256(patches_[name].sha256);
  return absl::OkStatus();
}

absl::Status RequestReader::ReadTree(v1::Request& request) {
  std::error_code error;
  const fs::path directory = ResolvePath(request.source());
  if (request.source().empty() || !fs::is_directory(directory, error)) return absl::OkStatus();
  const std::string ref = request.ref();
  if (!trees_.contains({directory, ref})) {
    ASSIGN_OR_RETURN(LocalTree opened, LocalTree::Open(directory, ref));
    if (!PathExists(opened.directory / "configure"))
      return absl::InvalidArgumentError(directory.string() +
                                        " has no ./configure; give --source the top of a TensorFlow tree");
    ASSIGN_OR_RETURN(std::string digest, DigestTree(opened.directory, opened.ignored));
    trees_.try_emplace({directory, ref}, Tree{std::move(digest), std::move(opened)});
  }
  const auto& [digest, tree] = trees_.at({directory, ref});
  request.set_tree_sha256(digest);
  request.clear_ref();
  const SourceTreeInfo info = ReadSourceTreeInfo(tree.directory);
  if (request.tf().empty()) request.set_tf(info.version);
  if (request.bazel().empty()) request.set_bazel(info.bazel);
  return absl::OkStatus();
}

absl::StatusOr<v1::Machine> RequestReader::ReadMachine(const std::string& name) {
  static const RE2 kSeveralWords(R"((?s).*\S\s+\S.*)");
  static const RE2 kLooksLikePath(R"(^\S*/|\.[a-z]{2,4}$)");
  if (const auto found = machines_.find(name); found != machines_.end()) return found->second;
  v1::Machine machine;
  if (LowerAndTrim(name) == "this-machine") {
    ASSIGN_OR_RETURN(const Catalog* catalog, ShippedCatalog());
    ASSIGN_OR_RETURN(machine, ProbeProfile(*catalog));
  } else if (NamesOtherSystem(name) && !PathExists(ResolvePath(name))) {
    machine.set_platform("another platform");
  } else {
    ASSIGN_OR_RETURN(const Catalog* catalog, ShippedCatalog());
    const bool is_description = RE2::FullMatch(name, kSeveralWords) && !RE2::PartialMatch(name, kLooksLikePath) &&
                                !PathExists(ResolvePath(name));
    ASSIGN_OR_RETURN(machine, is_description ? ParseProfile(name, "--for " + Quoted(name), *catalog)
                                             : ReadProfile(ResolvePath(name), *catalog));
  }
  machine.set_name(ToValidUtf8(name));
  for (const std::string& note : machine.notes()) {
    if (prints_notes_)
      std::cerr << "note: " << PrintableLine(absl::StrCat(PrintableLine(name, 100), ": ", note)) << '\n';
  }
  return machines_[name] = machine;
}

absl::Status RequestReader::ReadNativeIsa(v1::Request& request) {
  if (!absl::StrContains(LowerAndTrim(request.isa()), "native")) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Catalog* catalog, ShippedCatalog());
  *request.mutable_native_isa() = ProbeCpuAndMemory(*catalog).cpu_features();
  return absl::OkStatus();
}

absl::StatusOr<const Catalog*> RequestReader::ShippedCatalog() {
  if (!catalog_) {
    ASSIGN_OR_RETURN(catalog_, Catalog::Load());
  }
  return &*catalog_;
}

fs::path RequestReader::ResolvePath(const std::string& name) const {
  return absl::StartsWith(name, "~/") ? fs::path(GetEnv("HOME")) / name.substr(2) : base_ / name;
}

absl::Status RequestReader::UploadFiles(FarmClient& client) const {
  for (const auto& entry : patches_) {
    const Patch& patch = entry.second;
    RETURN_IF_ERROR(UploadAndVerify(client, patch.sha256, [&](ByteSink sink) { return sink(patch.text); }));
  }
  for (const auto& entry : trees_) {
    const Tree& tree = entry.second;
    const auto pack = [&](ByteSink sink) { return PackTree(tree.files.directory, tree.files.ignored, sink); };
    RETURN_IF_ERROR(UploadAndVerify(client, tree.sha256, pack));
  }
  return absl::OkStatus();
}

}  // namespace wheelfarm

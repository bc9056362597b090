#include "common/inspect/inspect.h"

#include <absl/algorithm/container.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>

#include <set>

#include "common/base/files.h"
#include "common/base/parallel.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/inspect/elf_file.h"
#include "common/inspect/gpu_coverage.h"
#include "common/inspect/requirements.h"
#include "common/wheel/record.h"
#include "common/wheel/wheel_file.h"

namespace wheelfarm {
namespace {

// TensorFlow has about a hundred.
constexpr int kMaxBinaries = 5000;
// These limit the results, which for TensorFlow are 100 KB and a few kinds. A small file can repeat a name without end.
constexpr std::size_t kMaxFindingBytes = 4 << 20;
constexpr int kMaxKindsOfGpuCode = 100;
constexpr std::size_t kMaxTargets = 100;
constexpr int64_t kMaxBuildInfoBytes = 1 << 20;

constexpr absl::string_view kBuildInfo = "/build_info.py";
constexpr absl::string_view kCudaConfig = "/cuda_config.h";

struct WheelMember {
  std::size_t index = 0;
  std::string name;
  int64_t size = 0;
  const RecordChecker::Entry* entry = nullptr;
  bool is_elf = false;
};

absl::Status WithMemberContext(const std::string& name, const absl::Status& status, absl::string_view joint) {
  if (!absl::IsInvalidArgument(status)) return status;
  return absl::InvalidArgumentError(
      absl::StrCat("its member '", PrintableLine(name, 200), "'", joint, status.message()));
}

absl::Status CheckGpuCodeIsPlausible(const v1::Requirements& needs) {
  if (needs.gpu_code_size() <= kMaxKindsOfGpuCode && AllTargets(needs.gpu_code()).size() <= kMaxTargets)
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("its GPU code is over the limit of ", kMaxTargets, " targets, or sets of them"));
}

void AddRequirements(const CudaBuildInfo& declared, const Catalog& catalog, v1::Inspection& inspection) {
  v1::Requirements& requirements = *inspection.mutable_requirements() =
      RequirementsOf(inspection, declared.cuda, catalog);
  if (requirements.gpu_code().empty()) return;
  requirements.set_cudnn(declared.cudnn);
  requirements.mutable_opened_libraries()->Assign(declared.libraries.begin(), declared.libraries.end());
}

class WheelInspector {
 public:
  WheelInspector(const WheelFile& wheel, fs::path scratch, const CancellationToken& stop)
      : wheel_(wheel), scratch_(std::move(scratch)), stop_(stop) {}

  absl::StatusOr<v1::Inspection> Run(const Catalog& catalog) {
    ASSIGN_OR_RETURN(const auto record, ParseRecord(wheel_.record));
    ASSIGN_OR_RETURN(std::vector<WheelMember> members, MatchWithRecord(record));
    // The largest member must not start last and leave the other cores idle.
    absl::c_stable_sort(members, [](const WheelMember& a, const WheelMember& b) { return a.size > b.size; });
    RETURN_IF_ERROR(ForEachInParallel(members.size(), [&](std::size_t index) { return Unpack(members[index]); }));
    if (absl::c_count_if(members, [](const WheelMember& member) { return member.is_elf; }) > kMaxBinaries)
      return absl::InvalidArgumentError(absl::StrCat("it is over the limit of ", kMaxBinaries, " ELF files"));

    v1::Inspection inspection;
    const WheelInfo& info = wheel_.info;
    inspection.set_package(info.package);
    inspection.set_version(info.version);
    inspection.set_tag(info.Tag());
    inspection.set_requires_python(info.requires_python);
    inspection.set_files(std::ssize(members));
    for (const WheelMember& member : members) {
      inspection.set_unpacked_bytes(inspection.unpacked_bytes() + member.size);
      if (member.is_elf) RETURN_IF_ERROR(WithMemberContext(member.name, AddBinary(member, inspection), ": "));
    }
    AddRequirements(CudaBuildInfo::Read(TextOf(members, kBuildInfo), TextOf(members, kCudaConfig), wheel_.metadata),
                    catalog, inspection);
    v1::Requirements& requirements = *inspection.mutable_requirements();
    RETURN_IF_ERROR(CheckGpuCodeIsPlausible(requirements));
    if (info.abi_tag != "abi3") requirements.set_python(info.Python());
    if (!info.IsForLinuxX86() && info.platform_tag != "any") requirements.set_platform(info.platform_tag);
    return inspection;
  }

 private:
  absl::StatusOr<std::vector<WheelMember>> MatchWithRecord(
      const std::map<std::string, RecordChecker::Entry>& record) const {
    const std::string own_name = wheel_.dist_info + "RECORD";
    const std::vector<std::string> names = wheel_.archive.Names();
    std::vector<WheelMember> members;
    for (std::size_t index = 0; index < names.size(); ++index) {
      const std::string& name = names[index];
      if (absl::EndsWith(name, "/") || name == own_name || name == own_name + ".jws" || name == own_name + ".p7s")
        continue;
      const auto entry = record.find(name);
      if (entry == record.end()) return WithMemberContext(name, absl::InvalidArgumentError("is not in RECORD"), " ");
      members.push_back({index, name, wheel_.archive.SizeOf(index), &entry->second});
    }
    const std::set<absl::string_view> present(names.begin(), names.end());
    for (const auto& [name, entry] : record) {
      if (!present.contains(name) && !entry.hash.empty())
        return absl::InvalidArgumentError(
            absl::StrCat("its RECORD lists '", PrintableLine(name, 200), "', which it lacks"));
    }
    return members;
  }

  fs::path CopyOf(const WheelMember& member) const { return scratch_ / std::to_string(member.index); }

  absl::Status Unpack(WheelMember& member) const {
    RecordChecker checker(*member.entry);
    Fd copy;
    bool is_first = true;
    RETURN_IF_ERROR(wheel_.archive.Stream(member.index, [&](absl::string_view piece) {
      if (stop_.cancelled()) return absl::CancelledError("interrupted");
      checker.Add(piece);
      if (std::exchange(is_first, false) && absl::StartsWith(piece, kElfMagic)) {
        member.is_elf = true;
        ASSIGN_OR_RETURN(copy, OpenFile(CopyOf(member), O_WRONLY | O_CREAT | O_EXCL));
      }
      return member.is_elf ? WithContext(WriteAll(copy, piece), scratch_.parent_path().string()) : absl::OkStatus();
    }));
    return WithMemberContext(member.name, checker.Finish(), " ");
  }

  absl::Status AddBinary(const WheelMember& member, v1::Inspection& inspection) {
    ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(CopyOf(member)));
    absl::StatusOr<v1::Binary> binary = InspectElf(file.bytes(), stop_);
    if (!binary.ok()) return absl::IsUnimplemented(binary.status()) ? absl::OkStatus() : binary.status();
    binary->set_path(PrintableLine(member.name));
    finding_bytes_ += binary->ByteSizeLong();
    *inspection.add_binaries() = *std::move(binary);
    return finding_bytes_ <= kMaxFindingBytes
               ? absl::OkStatus()
               : absl::InvalidArgumentError("the names of libraries and targets are over 4 MiB by now");
  }

  std::string TextOf(const std::vector<WheelMember>& members, absl::string_view suffix) const {
    const auto found =
        absl::c_find_if(members, [&](const WheelMember& member) { return absl::EndsWith(member.name, suffix); });
    return found == members.end() ? "" : wheel_.archive.Read(found->index, kMaxBuildInfoBytes).value_or("");
  }

  const WheelFile& wheel_;
  const fs::path scratch_;
  const CancellationToken& stop_;
  std::size_t finding_bytes_ = 0;
};

}  // namespace

absl::StatusOr<v1::Inspection> InspectWheel(const fs::path& path, const Catalog& catalog, const fs::path& scratch,
                                            const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const WheelFile wheel, WheelFile::Open(path));
  ASSIGN_OR_RETURN(const ScratchDirectory copies, ScratchDirectory::Create(scratch));
  absl::StatusOr<v1::Inspection> inspection = WheelInspector(wheel, copies.path(), stop).Run(catalog);
  return inspection.ok() ? std::move(inspection) : NotAWheel(inspection.status());
}

absl::StatusOr<v1::Inspection> InspectInstalled(const fs::path& dist_info, const std::string& version,
                                                const Catalog& catalog, const CancellationToken& stop) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(dist_info / "RECORD"));
  ASSIGN_OR_RETURN(const auto record, ParseRecord(text));
  v1::Inspection inspection;
  inspection.set_version(version);
  std::map<absl::string_view, std::string> declarations;
  for (const auto& [name, entry] : record) {
    const fs::path path = dist_info.parent_path() / name;
    for (const absl::string_view suffix : {kBuildInfo, kCudaConfig}) {
      if (absl::EndsWith(name, suffix)) declarations[suffix] += ReadFile(path, kMaxBuildInfoBytes).value_or("");
    }
    if (!absl::StrContains(path.filename().string(), ".so")) continue;
    ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
    if (!absl::StartsWith(file.bytes(), kElfMagic)) continue;
    absl::StatusOr<v1::Binary> binary = InspectElf(file.bytes(), stop);
    if (absl::IsUnimplemented(binary.status())) continue;
    RETURN_IF_ERROR(WithMemberContext(name, binary.status(), ": "));
    binary->set_path(PrintableLine(name));
    *inspection.add_binaries() = *std::move(binary);
  }
  absl::c_stable_sort(*inspection.mutable_binaries(),
                      [](const v1::Binary& a, const v1::Binary& b) { return a.size_bytes() > b.size_bytes(); });
  const std::string metadata = ReadFile(dist_info / "METADATA").value_or("");
  AddRequirements(CudaBuildInfo::Read(declarations[kBuildInfo], declarations[kCudaConfig], metadata), catalog,
                  inspection);
  return inspection;
}

absl::StatusOr<v1::Inspection> InspectFile(const fs::path& path, const Catalog& catalog, const fs::path& scratch,
                                           const CancellationToken& stop) {
  const absl::StatusOr<MappedFile> file = MappedFile::Open(path);
  if (!file.ok()) return WithContext(file.status(), "unreadable");
  if (absl::StartsWith(file->bytes(), "PK")) return InspectWheel(path, catalog, scratch, stop);
  if (!absl::StartsWith(file->bytes(), kElfMagic))
    return absl::InvalidArgumentError(file->bytes().empty() ? "empty" : "neither a wheel nor an ELF library");
  absl::StatusOr<v1::Binary> binary = InspectElf(file->bytes(), stop);
  if (!binary.ok() && !stop.cancelled())
    return absl::InvalidArgumentError(absl::StrCat("not a well-formed library: ", binary.status().message()));
  v1::Inspection inspection;
  ASSIGN_OR_RETURN(*inspection.add_binaries(), std::move(binary));
  inspection.mutable_binaries(0)->set_path(PrintableLine(path.filename().string()));
  *inspection.mutable_requirements() = RequirementsOf(inspection, "", catalog);
  RETURN_IF_ERROR(WithContext(CheckGpuCodeIsPlausible(inspection.requirements()), "not a well-formed library"));
  return inspection;
}

}  // namespace wheelfarm

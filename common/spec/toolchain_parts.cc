#include "common/spec/toolchain_parts.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/catalog/parts.h"
#include "common/catalog/version.h"
#include "common/spec/identity.h"

namespace wheelfarm {
namespace {

const google::protobuf::FieldDescriptor* FieldOf(const std::string& part) {
  return v1::Toolchain::descriptor()->FindFieldByName(part);
}

std::string FormatMissingPart(const RequiredPart& wanted, const std::string& installed) {
  if (installed.empty() && wanted.part != "glibc") return "no " + PartTitle(wanted.part, wanted.version);
  const std::string title = PartTitle(wanted.part, installed.empty() ? "of an unknown version" : installed);
  if (!wanted.version.empty() && !VersionMatches(installed, wanted.version))
    return title + " instead of " + wanted.version;
  return title + " where this build needs " + wanted.limits;
}

v1::PlannedPart MakePlannedPart(const std::string& part, const std::string& version, const std::string& origin,
                                bool must_be_supplied) {
  v1::PlannedPart planned;
  planned.set_part(part);
  planned.set_version(version);
  planned.set_origin(origin);
  planned.set_must_be_supplied(must_be_supplied);
  return planned;
}

v1::PlannedPart PlannedLayer(const v1::Layer& layer, const std::string& version) {
  if (layer.origins().empty()) return MakePlannedPart(layer.part(), version, FormatSupplyHint(layer), true);
  const auto format = [](std::string* out, const v1::Origin& origin) { *out += FormatOrigin(origin); };
  return MakePlannedPart(layer.part(), version, absl::StrJoin(layer.origins(), ", or ", format),
                         layer.origins(0).has_folder());
}

}  // namespace

std::string PartTitle(absl::string_view part, absl::string_view version) {
  const PartInfo* known = FindPart(part);
  if (known == nullptr) return absl::StrCat("the ", part);
  return absl::StrCat(known->title, version.empty() ? "" : " ", version);
}

const std::string& VersionOf(const v1::Toolchain& toolchain, const std::string& part) {
  return v1::Toolchain::GetReflection()->GetStringReference(toolchain, FieldOf(part), nullptr);
}

void SetVersion(v1::Toolchain& toolchain, const std::string& part, const std::string& version) {
  v1::Toolchain::GetReflection()->SetString(&toolchain, FieldOf(part), version);
}

std::string FormatToolchain(const v1::Toolchain& toolchain) {
  std::vector<std::string> parts;
  for (const PartInfo& part : kParts) {
    if (const std::string& version = VersionOf(toolchain, part.name); !version.empty())
      parts.push_back(PartTitle(part.name, version));
  }
  return absl::StrCat(toolchain.name(), ": ", parts.empty() ? "empty" : absl::StrJoin(parts, ", "));
}

bool RequiredPart::IsMetBy(const std::string& installed) const {
  return VersionMatches(installed, version) &&
         (limits.empty() || VersionRange::Parse(limits).value_or(VersionRange()).Contains(installed));
}

std::vector<RequiredPart> RequiredParts(const v1::Spec& spec, const v1::Needs& needs) {
  std::vector<RequiredPart> parts = {{"python", spec.python(), ""}};
  if (IsImport(spec) && !spec.recipe().libcuda_stub()) return parts;
  if (!IsImport(spec) && !needs.only_checks()) {
    parts.push_back({"bazel", spec.bazel(), needs.bazel_versions()});
    parts.push_back({spec.compiler(), spec.compiler_version(), needs.compiler_versions()});
  }
  if (!needs.glibc_versions().empty()) parts.push_back({"glibc", "", needs.glibc_versions()});
  if (!spec.glibc().empty() && !needs.only_checks()) parts.push_back({"glibc", "", "<=" + spec.glibc()});
  const v1::Recipe& recipe = spec.recipe();
  if (!spec.cuda().empty() && recipe.hermetic_cuda_version().empty()) parts.push_back({"cuda", spec.cuda(), ""});
  if (!spec.cudnn().empty() && recipe.hermetic_cudnn_version().empty()) parts.push_back({"cudnn", spec.cudnn(), ""});
  if (!spec.nccl().empty()) parts.push_back({"nccl", spec.nccl(), ""});
  for (const std::string& part : recipe.toolchain_parts()) parts.push_back({part, "", ""});
  return parts;
}

std::vector<MissingPart> MissingParts(const v1::Spec& spec, const v1::Needs& needs, const v1::Toolchain& toolchain) {
  std::vector<MissingPart> missing;
  for (const RequiredPart& wanted : RequiredParts(spec, needs)) {
    const std::string& installed = VersionOf(toolchain, wanted.part);
    if (!wanted.IsMetBy(installed)) missing.push_back({wanted.part, FormatMissingPart(wanted, installed)});
  }
  return missing;
}

std::string FormatMissingParts(const std::vector<MissingPart>& missing) {
  return absl::StrJoin(missing, ", ", [](std::string* out, const MissingPart& entry) { *out += entry.description; });
}

const v1::Layer* FindLayer(const v1::Supply& supply, absl::string_view part) {
  const auto found = absl::c_find_if(supply.layers(), [&](const v1::Layer& layer) { return layer.part() == part; });
  return found == supply.layers().end() ? nullptr : &*found;
}

bool FolderEntryMatches(absl::string_view version, absl::string_view cuda, absl::string_view wanted_version,
                        absl::string_view wanted_cuda) {
  return (VersionMatches(version, wanted_version) || VersionMatches(wanted_version, version)) &&
         (cuda.empty() || wanted_cuda.empty() || VersionMatches(wanted_cuda, cuda));
}

std::string FormatOrigin(const v1::Origin& origin) {
  if (origin.has_image()) return "the image " + origin.image();
  if (origin.has_folder()) return origin.folder() + " in a worker's parts folder";
  if (origin.has_conda()) return "conda-forge (with micromamba)";
  return origin.download().urls(0);
}

std::string FormatSupplyHint(const v1::Layer& layer) {
  const bool named = !layer.origins().empty() && layer.origins(0).has_folder();
  return absl::StrCat("put it in a worker's parts folder as ",
                      named ? layer.origins(0).folder()
                            : absl::StrCat(layer.part(), "-", layer.version().empty() ? "VERSION" : layer.version()));
}

std::vector<v1::PlannedPart> PlannedParts(const v1::Spec& spec, const v1::Needs& needs) {
  const v1::Supply& supply = needs.supply();
  const std::string& name = supply.root().name();
  const v1::Layer* root = FindLayer(supply, layer_part::kRoot);
  std::vector<v1::PlannedPart> parts = {
      root != nullptr
          ? PlannedLayer(*root, name)
          : MakePlannedPart(layer_part::kRoot, name,
                            name == kHostToolchain ? "the worker's own system" : "a worker's config must define it",
                            name != kHostToolchain)};
  for (const RequiredPart& wanted : RequiredParts(spec, needs)) {
    if (const v1::Layer* layer = FindLayer(supply, wanted.part)) {
      parts.push_back(PlannedLayer(*layer, layer->version()));
    } else if (root == nullptr) {
      parts.push_back(MakePlannedPart(wanted.part, wanted.version + wanted.limits,
                                      "a worker must have it, or the catalog a [[toolchain]] with it", true));
    } else if (wanted.part != "glibc" || parts.back().part() != "glibc") {
      parts.push_back(MakePlannedPart(wanted.part, VersionOf(supply.root(), wanted.part), "the root", false));
    }
  }
  const v1::Recipe& recipe = spec.recipe();
  for (const auto& [part, version] :
       {std::pair{"cuda", recipe.hermetic_cuda_version()}, {"cudnn", recipe.hermetic_cudnn_version()}}) {
    if (!version.empty()) parts.push_back(MakePlannedPart(part, version, "Bazel downloads it from NVIDIA", false));
  }
  return parts;
}

}  // namespace wheelfarm

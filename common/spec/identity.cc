#include "common/spec/identity.h"

#include <absl/algorithm/container.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/text_format.h>

#include "common/base/digest.h"
#include "common/spec/requirement.h"

namespace wheelfarm {
namespace {

namespace pb = google::protobuf;

// Longer lists are shortened, so that file names stay well under 255 bytes.
constexpr int kMaxCapsInLabel = 4;
constexpr std::size_t kMaxFeaturesInLabel = 6;

void AppendCanonical(const pb::Message& message, std::string& text);

// NOLINTNEXTLINE(misc-no-recursion): as deep as Spec's own messages.
void AppendValue(const pb::Message& message, const pb::FieldDescriptor* field, int index, std::string& text) {
  const pb::Reflection& reflection = *message.GetReflection();
  const bool single = index < 0;
  std::string scratch;
  const std::string* value = &scratch;
  switch (field->cpp_type()) {
    case pb::FieldDescriptor::CPPTYPE_MESSAGE:
      text += '{';
      AppendCanonical(
          single ? reflection.GetMessage(message, field) : reflection.GetRepeatedMessage(message, field, index), text);
      text += '}';
      return;
    case pb::FieldDescriptor::CPPTYPE_STRING:
      value = single ? &reflection.GetStringReference(message, field, &scratch)
                     : &reflection.GetRepeatedStringReference(message, field, index, &scratch);
      break;
    default:
      pb::TextFormat::PrintFieldValueToString(message, field, index, &scratch);
  }
  absl::StrAppend(&text, value->size(), ":", *value);
}

// NOLINTNEXTLINE(misc-no-recursion)
void AppendCanonical(const pb::Message& message, std::string& text) {
  std::vector<const pb::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    const int count = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 1;
    for (int i = 0; i < count; ++i) {
      text.append(field->name()).push_back('=');
      AppendValue(message, field, field->is_repeated() ? i : -1, text);
      text += ';';
    }
  }
}

std::string CanonicalText(const pb::Message& message) {
  std::string text;
  AppendCanonical(message, text);
  return text;
}

std::string ShortKey(const std::string& prefix, const pb::Message& message) {
  return Sha256Hex(prefix + CanonicalText(message)).substr(0, 32);
}

bool RunsOwnCode(const v1::Spec& spec) {
  return spec.source().custom() || !spec.patches().empty() || !spec.bazel_flags().empty();
}

v1::Spec ReleaseOf(const v1::Spec& spec) {
  v1::Spec release;
  release.set_package(spec.package());
  release.set_version(spec.version());
  return release;
}

// Neither GPUs nor CPU features change what is downloaded.
DownloadCacheKeys KeysFor(const std::string& kind, v1::Spec spec, const v1::Spec& related) {
  spec.clear_caps();
  spec.clear_isa();
  return {ShortKey(kind, spec), ShortKey(kind, related), IsReleaseBuild(spec)};
}

std::string MachineCodeName(absl::string_view capability) {
  return absl::StrCat("sm", capability.substr(capability.find('_') + 1));
}

void AddCudaParts(const v1::Spec& spec, std::vector<std::string>& parts) {
  if (!spec.cuda().empty()) parts.push_back("cu" + absl::StrReplaceAll(spec.cuda(), {{".", ""}}));
  if (spec.caps_size() > kMaxCapsInLabel) {
    parts.push_back(MachineCodeName(spec.caps(0)) + "to" + MachineCodeName(*spec.caps().rbegin()).substr(2));
    return;
  }
  for (const std::string& capability : spec.caps()) parts.push_back(MachineCodeName(capability));
}

void AddIsaParts(const v1::Spec& spec, const Catalog& catalog, std::vector<std::string>& parts) {
  std::vector<std::string> leading = LeadingFeatures(spec, catalog);
  // The vector extensions say the most about a wheel, so they come first.
  absl::c_stable_partition(leading,
                           [](const std::string& name) { return absl::StartsWith(name, "avx") || name == "fma"; });
  leading.resize(std::min(leading.size(), kMaxFeaturesInLabel));
  for (const std::string& feature : leading) parts.push_back(absl::StrReplaceAll(feature, {{".", ""}, {"-", ""}}));
}

}  // namespace

std::string SpecId(const v1::Spec& spec) { return Sha256Hex(CanonicalText(spec)); }

bool IsReleaseBuild(const v1::Spec& spec) { return !RunsOwnCode(spec) && !HasUploadedCode(spec) && spec.pip().empty(); }

bool HasUploadedCode(const v1::Spec& spec) {
  return IsImport(spec) || (spec.source().custom() && spec.source().has_tree_sha256()) || !spec.patches().empty() ||
         !spec.toolchain_patches().empty();
}

std::vector<std::string> StoredInputs(const v1::Spec& spec) {
  std::vector<std::string> digests = {spec.source().wheel_sha256(), spec.source().tree_sha256()};
  std::erase(digests, "");
  absl::c_copy(spec.patches(), std::back_inserter(digests));
  absl::c_copy(spec.toolchain_patches(), std::back_inserter(digests));
  return digests;
}

std::vector<std::string> LeadingFeatures(const v1::Spec& spec, const Catalog& catalog) {
  std::vector<std::string> leading(spec.isa().begin(), spec.isa().end());
  for (const std::string& feature : spec.isa()) {
    const auto found = catalog.cpu_features.find(feature);
    if (found == catalog.cpu_features.end()) continue;
    for (const std::string& implied : found->second.implies) std::erase(leading, implied);
  }
  return leading;
}

bool IsCommitId(absl::string_view ref) {
  return ref.size() == 40 && ref.find_first_not_of("0123456789abcdef") == absl::string_view::npos;
}

bool IsPinned(const v1::Spec& spec) {
  return spec.source().git().ref().empty() && absl::c_all_of(spec.pip(), [](const std::string& requirement) {
           const std::optional<GitRequirement> git = GitRequirement::Parse(requirement);
           return !git || IsCommitId(git->ref);
         });
}

std::vector<std::string> CacheNamespaces(const v1::Spec& spec, const std::string& toolchain_fingerprint) {
  v1::Spec changes;
  *changes.mutable_pip() = spec.pip();
  const std::string shared = spec.pip().empty() ? toolchain_fingerprint : ShortKey(toolchain_fingerprint, changes);
  if (!RunsOwnCode(spec)) return {shared};
  *changes.mutable_source() = spec.source();
  *changes.mutable_patches() = spec.patches();
  *changes.mutable_bazel_flags() = spec.bazel_flags();
  return {ShortKey(toolchain_fingerprint, changes), shared};
}

v1::Layer Keyed(v1::Layer layer) {
  layer.clear_key();
  layer.set_key(ShortKey("layer", layer));
  return layer;
}

v1::Layer SourceLayer(const v1::Source::Git& git) {
  v1::Layer layer;
  layer.set_part("source");
  v1::Origin::Git& origin = *layer.add_origins()->mutable_git();
  origin.set_url(git.url());
  origin.set_ref(git.tag().empty() ? git.commit() : "refs/tags/" + git.tag());
  return Keyed(std::move(layer));
}

DownloadCacheKeys FetchedKeys(const v1::Spec& spec, const std::string& glibc) {
  return KeysFor("fetched " + glibc, spec, ReleaseOf(spec));
}

DownloadCacheKeys DependencyKeys(const v1::Spec& spec, const std::string& glibc) {
  v1::Spec related = ReleaseOf(spec);
  related.set_python(spec.python());
  related.set_pip_extra(spec.pip_extra());
  *related.mutable_pip() = spec.pip();
  *related.mutable_pip_constraints() = spec.pip_constraints();
  *related.mutable_pip_only_binary() = spec.pip_only_binary();
  if (spec.has_cuda_runtime()) *related.mutable_cuda_runtime() = spec.cuda_runtime();
  return KeysFor("dependencies " + glibc, spec, related);
}

std::string VariantLabel(const v1::Spec& spec, const Catalog& catalog) {
  std::vector<std::string> parts;
  if (IsImport(spec) || spec.cuda().empty()) parts.emplace_back(IsImport(spec) ? "imported" : "cpu");
  AddCudaParts(spec, parts);
  AddIsaParts(spec, catalog, parts);
  // The letter keeps pip from reading the hash as a number and dropping its leading zeros.
  parts.push_back("h" + VariantId(spec).substr(0, 8));
  return absl::StrJoin(parts, ".");
}

std::string VariantId(v1::Spec spec) {
  spec.clear_python();
  return SpecId(spec);
}

std::string FamilyId(v1::Spec spec) {
  spec.clear_caps();
  spec.clear_isa();
  return SpecId(spec);
}

}  // namespace wheelfarm

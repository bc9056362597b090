// The names of a spec.
#pragma once

#include <string>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// The Worker.spec_edition of this program.
inline constexpr int kSpecEdition = 1;

// A SHA-256 over the fields that are set, by name. Protobuf's own encodings do not promise to stay the same.
std::string SpecId(const v1::Spec& spec);

// The wheel's local version label, such as "cu112.sm75.sm86.avx2.fma.h1a2b3c4d". The last part is the start of
// VariantId.
std::string VariantLabel(const v1::Spec& spec, const Catalog& catalog);

// A hash of all but the Python version, which a file name has anyway. So one pip line serves every Python of a variant.
std::string VariantId(v1::Spec spec);

// A hash of all but the capabilities and CPU features. Wheels of one family can stand in for each other.
std::string FamilyId(v1::Spec spec);

inline bool IsImport(const v1::Spec& spec) { return spec.source().has_wheel_sha256(); }

// Whether it is the catalog's source as the catalog builds it, with none of a user's own code, flags or requirements.
bool IsReleaseBuild(const v1::Spec& spec);

// Whether it starts from files that a user sent: patches, a tree or a wheel.
bool HasUploadedCode(const v1::Spec& spec);

// The digests of the stored tree, wheel and patches that the spec starts from.
std::vector<std::string> StoredInputs(const v1::Spec& spec);

// Those of the spec's CPU features that no other implies.
std::vector<std::string> LeadingFeatures(const v1::Spec& spec, const Catalog& catalog);

// Whether `ref` is a whole commit id, in lower case.
bool IsCommitId(absl::string_view ref);

// Whether the source and every requirement from git name a commit or a release, and not a ref that may move.
bool IsPinned(const v1::Spec& spec);

// Where a build's results are cached: it writes to the first, and reads from all. Only what the catalog builds writes
// to a toolchain's shared namespace. Bazel's keys do not cover pip's packages, so a build with its own reads none of
// it.
std::vector<std::string> CacheNamespaces(const v1::Spec& spec, const std::string& toolchain_fingerprint);

// Sets the layer's key from its other fields.
v1::Layer Keyed(v1::Layer layer);

// The checkout of a pinned git source.
v1::Layer SourceLayer(const v1::Source::Git& git);

// Where the farm keeps what a build downloads.
struct DownloadCacheKeys {
  // Shared only by builds that run the same code, since that code decides what is kept.
  std::string own;
  // A start for builds that have nothing under their own key.
  std::string related;
  bool may_write_related = false;
};

// For what the python and fetch steps download, and for the wheel's dependencies. pip chooses by the toolchain's glibc.
DownloadCacheKeys FetchedKeys(const v1::Spec& spec, const std::string& glibc);
DownloadCacheKeys DependencyKeys(const v1::Spec& spec, const std::string& glibc);

}  // namespace wheelfarm

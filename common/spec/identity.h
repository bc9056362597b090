// The ids of a spec, and what its source implies about it.
#pragma once

#include <string>

#include "common/catalog/catalog.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// This program reports this value in Worker.spec_edition.
inline constexpr int kSpecEdition = 1;

// Returns a SHA-256 over the names and values of the fields that are set. Protobuf's own encodings are not used,
// because they are not guaranteed to stay the same. Renaming a field changes the id.
std::string SpecId(const v1::Spec& spec);

// Returns the wheel's local version label, such as "cu112.sm75.sm86.avx2.fma.h1a2b3c4d". The last part is the start of
// VariantId.
std::string VariantLabel(const v1::Spec& spec, const Catalog& catalog);

// Hashes everything but the Python version, which a wheel's file name has anyway. One pip command therefore serves
// every Python of a variant.
std::string VariantId(v1::Spec spec);

// Hashes everything but the capabilities and CPU features. Wheels of one family can substitute for each other.
std::string FamilyId(v1::Spec spec);

inline bool IsImport(const v1::Spec& spec) { return spec.source().has_wheel_sha256(); }

// Returns whether the spec builds the catalog's source unchanged, with none of a user's code, flags or requirements.
bool IsReleaseBuild(const v1::Spec& spec);

// Returns whether the spec starts from files that a user uploaded: patches, a source tree or a wheel.
bool HasUploadedCode(const v1::Spec& spec);

// Returns the digests of the stored tree, wheel and patches that the spec starts from.
std::vector<std::string> StoredInputs(const v1::Spec& spec);

// Returns the spec's CPU features, without those that another of them implies.
std::vector<std::string> LeadingFeatures(const v1::Spec& spec, const Catalog& catalog);

// Returns whether `ref` is a full commit id, in lower case.
bool IsCommitId(absl::string_view ref);

// Returns whether the source and every git requirement name a commit or a release, rather than a ref that may move.
bool IsPinned(const v1::Spec& spec);

// Returns the namespaces of the action cache for a build, which writes to the first and reads from all. Only a build of
// the catalog's own source writes to its toolchain's shared namespace. Bazel's keys do not cover pip's packages, so a
// build with its own requirements does not even read that namespace.
std::vector<std::string> CacheNamespaces(const v1::Spec& spec, const std::string& toolchain_fingerprint);

// Returns the layer with its key set to a hash of its other fields.
v1::Layer Keyed(v1::Layer layer);

// Returns the layer that contains the checkout of a pinned git source.
v1::Layer SourceLayer(const v1::Source::Git& git);

// The keys under which the farm stores what a build downloads.
struct DownloadCacheKeys {
  // Only builds that run the same code share this key, since that code decides what is stored.
  std::string own;
  // A build that finds nothing under its own key starts from this one.
  std::string related;
  bool may_write_related = false;
};

// These return the keys for what the python and fetch steps download, and for the wheel's dependencies. Both depend on
// the toolchain's glibc, because pip chooses its files by that.
DownloadCacheKeys FetchedKeys(const v1::Spec& spec, const std::string& glibc);
DownloadCacheKeys DependencyKeys(const v1::Spec& spec, const std::string& glibc);

}  // namespace wheelfarm

// The names of a spec.
#pragma once

#include <string>

#include "common/spec/catalog.h"
#include "wheelfarm/v1/spec.pb.h"

namespace wheelfarm {

// A SHA-256 over the fields that are set, by name. Protobuf's own encodings do not promise to stay the same.
std::string SpecId(const v1::Spec& spec);

// The wheel's local version label, such as "cu112.sm75.sm86.avx2.fma.h1a2b3c4d". The last part is a hash of all but
// the Python version, which the file name has anyway. So two specs never share a file name, and one pip line serves
// every Python of a variant.
std::string VariantLabel(const v1::Spec& spec, const Catalog& catalog);

inline bool IsImport(const v1::Spec& spec) { return spec.source().has_wheel_sha256(); }

// The digests of the stored tree, wheel and patches that the spec starts from.
std::vector<std::string> StoredInputs(const v1::Spec& spec);

// Those of the spec's CPU features that no other implies.
std::vector<std::string> LeadingFeatures(const v1::Spec& spec, const Catalog& catalog);

// Whether `ref` is a whole commit id, in lower case.
bool IsCommitId(absl::string_view ref);

// Whether the source and every requirement from git name a commit or a release, and not a ref that may move.
bool IsPinned(const v1::Spec& spec);

// Where a build's results are cached. Bazel's keys cover neither the toolchain's files nor pip's packages.
std::string CacheNamespace(const v1::Spec& spec, const std::string& toolchain_fingerprint);

}  // namespace wheelfarm

// The steps of ParseRequest. Each reads some fields of `input` into `parsed`.
#pragma once

#include <absl/strings/str_cat.h>

#include "common/base/text.h"
#include "common/request/request.h"

namespace wheelfarm {

inline absl::Status MalformedFlagError(absl::string_view flag, absl::string_view input, absl::string_view advice) {
  return absl::InvalidArgumentError(absl::StrCat("cannot read --", flag, " ", Quoted(input), "; write ", advice));
}

inline absl::Status AmbiguousFlagError(absl::string_view flag, absl::string_view input, absl::string_view meanings) {
  return absl::InvalidArgumentError(absl::StrCat("--", flag, " ", Quoted(input), " is ambiguous: ", meanings));
}

// Reads tf, cuda, cudnn, nccl, python, bazel, compiler and glibc. A release candidate also sets the ref.
absl::Status ParseVersions(const v1::Request& input, ParsedRequest& parsed);

absl::Status ParseCaps(const v1::Request& input, const Catalog& catalog, ParsedRequest& parsed);
absl::Status ParseIsa(const v1::Request& input, const Catalog& catalog, ParsedRequest& parsed);

// Reads config, feature and bazel_flag.
absl::Status ParseSwitches(const v1::Request& input, const Catalog& catalog, ParsedRequest& parsed);

// Reads the project, source, ref, patches and pip. Call it after ParseVersions.
absl::Status ParseSource(const v1::Request& input, const Catalog& catalog, ParsedRequest& parsed);

absl::Status ParseMachines(const v1::Request& input, const Catalog& catalog, ParsedRequest& parsed);

}  // namespace wheelfarm

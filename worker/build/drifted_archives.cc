#include "worker/build/drifted_archives.h"

#include <re2/re2.h>

#include "common/recipe/sandbox_paths.h"

namespace wheelfarm {

std::optional<DriftedArchive> DriftedArchive::Find(const std::string& output) {
  // Bazel lists the addresses that it tried. The host's own comes last, after any mirrors.
  static const RE2 kDrifted(
      R"((https?://[^\s,\]]+?)(?:/-)?/archive/([0-9a-f]{40})((?:/[\w.-]+)?\.(?:tar\.gz|zip))\] to )"
      R"(.* Checksum was [0-9a-f]{64} but wanted ([0-9a-f]{64}))",
      RE2::Latin1);
  DriftedArchive found;
  std::string rest;
  if (!RE2::PartialMatch(output, kDrifted, &found.repository, &found.commit, &rest, &found.pinned)) return std::nullopt;
  found.file = rest.starts_with('/') ? rest.substr(1) : found.commit + rest;
  return found;
}

BuildStep DriftedArchive::RemakeStep() const {
  return {"fetch", ScriptCommand("remake_archive.sh", {kArchiveDirectory, repository, commit, pinned, file}),
          NetworkPolicy::kAllowedHosts};
}

BuildStep RepinStep() { return {"fetch", ScriptCommand("repin_archives.sh", {kArchiveDirectory})}; }

}  // namespace wheelfarm

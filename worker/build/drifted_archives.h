// A host that packs a commit on demand may one day pack it into other bytes, and the source's checksum then fails. The
// commit's id is itself a checksum, so git can fetch that commit and the archive can be made from it.
#pragma once

#include <optional>
#include <string>

#include "common/recipe/plan.h"

namespace wheelfarm {

struct DriftedArchive {
  // The first in the output of a fetch step that failed. An archive of a tag or a branch is none.
  static std::optional<DriftedArchive> Find(const std::string& output);

  Step RemakeStep() const;

  std::string repository;
  std::string commit;
  // The checksum that the source asks for.
  std::string pinned;
  // The last part of its address, by which Bazel looks for it.
  std::string file;
};

// Puts the checksums of all the archives that were made so far into the source.
Step RepinStep();

}  // namespace wheelfarm

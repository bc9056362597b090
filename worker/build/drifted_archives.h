// Recovers from archives whose bytes have changed. A host that packs a commit on demand may one day pack it
// differently, and the source's checksum then fails. A commit's id is itself a checksum, so git can fetch the commit
// and the archive can be remade from it.
#pragma once

#include <optional>
#include <string>

#include "common/recipe/plan.h"

namespace wheelfarm {

struct DriftedArchive {
  // Returns the first such archive in the output of a failed fetch step. Archives of tags and branches do not count.
  static std::optional<DriftedArchive> Find(const std::string& output);

  // Returns the step that makes the archive from its commit.
  BuildStep RemakeStep() const;

  std::string repository;
  std::string commit;
  // The checksum that the source asks for.
  std::string pinned;
  // The last part of the archive's URL, by which Bazel looks it up.
  std::string file;
};

// Returns the step that writes the checksums of all remade archives into the source.
BuildStep RepinStep();

}  // namespace wheelfarm

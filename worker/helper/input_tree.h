#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <memory>
#include <string>

#include "worker/helper/input_cache.h"

namespace wheelfarm {

// The directory in which one action after another runs. Making a tree of 5,000 links takes longer than many compiles,
// so the tree is kept, and only what differs is changed.
//
// The last action may have left anything in it, such as a link to the worker's own files in place of a directory. So
// every method follows no link, and must be called only while no process of an action exists. It is not thread-safe.
class InputTree {
 public:
  InputTree(const InputCache& cache, fs::path root) : cache_(cache), root_(std::move(root)) {}

  // Leaves exactly the names of `inputs` in the tree.
  absl::Status Update(const std::shared_ptr<const InputDirectory>& inputs);

  // Creates the directories above an output. `path` is relative to the tree.
  absl::Status MakeParents(const std::string& path) const;

  // NOT_FOUND: there is no such output. UNIMPLEMENTED: it is not a regular file.
  absl::StatusOr<Fd> OpenOutput(const std::string& path) const;

 private:
  struct Node {
    // This is null while the directory's contents are unknown.
    std::shared_ptr<const InputDirectory> contents;
    std::map<std::string, std::unique_ptr<Node>> children;
  };

  absl::Status Update(const std::string& path, Node& node, const std::shared_ptr<const InputDirectory>& wanted);
  absl::Status Reconcile(const std::string& path, Node& node, const InputDirectory& wanted);

  // Returns the output's path on the host, once it has seen that each directory above it is one.
  absl::StatusOr<std::string> Walk(const std::string& path, bool create_parents) const;

  const InputCache& cache_;
  const fs::path root_;
  Node top_;
};

}  // namespace wheelfarm

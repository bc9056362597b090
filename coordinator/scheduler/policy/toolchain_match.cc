#include "coordinator/scheduler/policy/toolchain_match.h"

#include <absl/algorithm/container.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/base/digest.h"
#include "common/catalog/parts.h"
#include "common/catalog/version.h"
#include "common/spec/cache_keys.h"
#include "common/spec/identity.h"
#include "common/spec/toolchain_parts.h"

namespace wheelfarm {
namespace {

class ToolchainMatcher {
 public:
  ToolchainMatcher(const v1::Job& job, const v1::Worker& worker, const LayerInventory& inventory)
      : job_(job), worker_(worker), inventory_(inventory) {}

  ToolchainMatch Run() {
    const v1::Supply& wanted = job_.needs().supply();
    // A wheel that is built on the worker's own system runs only on systems as new, so that is the last resort.
    const bool host_is_last = FindLayer(wanted, layer_part::kRoot) != nullptr && !job_.needs().only_checks();
    const v1::Toolchain* root = nullptr;
    const v1::Toolchain* last_resort = nullptr;
    for (const v1::Toolchain& installed : worker_.toolchains()) {
      const bool is_root = installed.name() == wanted.root().name();
      if (!job_.spec().toolchain_definition().empty() || !(is_root || job_.spec().toolchain().empty())) continue;
      if (is_root) root = &installed;
      if (!MissingParts(job_.spec(), job_.needs(), installed).empty()) continue;
      if (!host_is_last || installed.name() != kHostToolchain) return Finish(installed);
      last_resort = &installed;
    }
    if (FindLayer(wanted, layer_part::kRoot) != nullptr) return MatchWithJobRoot(last_resort);
    if (root == nullptr) return {.obstacle = absl::StrCat("no toolchain is named '", wanted.root().name(), "'")};
    AddMissingParts(*root);
    return Finish(*root);
  }

 private:
  ToolchainMatch MatchWithJobRoot(const v1::Toolchain* last_resort) {
    const v1::Supply& wanted = job_.needs().supply();
    for (const v1::Layer& layer : wanted.layers()) {
      if (job_.needs().only_checks() && IsCompiler(layer.part())) continue;
      Add(layer, "no " + (layer.part() == layer_part::kRoot ? "root" : PartTitle(layer.part(), layer.version())));
    }
    if (missing_.empty() || last_resort == nullptr) return Finish(wanted.root());
    supply_.Clear();
    missing_.clear();
    return Finish(*last_resort);
  }

  void AddMissingParts(v1::Toolchain root) {
    const auto missing_parts = [&] { return MissingParts(job_.spec(), job_.needs(), root); };
    if (absl::c_any_of(missing_parts(), [](const MissingPart& missing) { return missing.part == "cuda"; })) {
      for (const PartInfo& part : kParts) {
        if (DependsOnCudaVersion(part.name)) SetVersion(root, part.name, "");
      }
    }
    for (const MissingPart& missing : missing_parts()) {
      const v1::Layer* layer = FindLayer(job_.needs().supply(), missing.part);
      layer == nullptr ? missing_.push_back(missing.description) : Add(*layer, missing.description);
    }
  }

  void Add(const v1::Layer& wanted, const std::string& missing) {
    std::optional<v1::Layer> layer = FromOwnFolder(wanted);
    if (!layer) layer = FromStoredFolderEntry(wanted, /*only_offered=*/true);
    if (!layer) layer = FromOrigins(wanted);
    // An entry that was withdrawn, or whose worker is gone, serves where nothing else does.
    if (!layer) layer = FromStoredFolderEntry(wanted, /*only_offered=*/false);
    if (layer) {
      *supply_.add_layers() = *std::move(layer);
    } else {
      missing_.push_back(absl::StrCat(missing, " (", Advice(wanted), ")"));
    }
  }

  template <typename Entry>
  bool Serves(const Entry& entry, const v1::Layer& wanted) const {
    if (entry.part() != wanted.part()) return false;
    if (wanted.part() == layer_part::kRoot) return entry.version() == wanted.version();
    return FolderEntryMatches(entry.version(), entry.cuda(), wanted.version(), job_.spec().cuda());
  }

  std::optional<v1::Layer> FromOwnFolder(const v1::Layer& wanted) const {
    const v1::Layer* best = nullptr;
    for (const v1::Layer& entry : worker_.folder()) {
      if (entry.origins().empty()) continue;
      if (wanted.part() == layer_part::kRoot && entry.origins(0).folder() == wanted.origins(0).folder()) {
        v1::Layer root = wanted;
        root.set_key(Sha256Hex(wanted.key() + entry.key()).substr(0, wanted.key().size()));
        return root;
      }
      if (Serves(entry, wanted) && (best == nullptr || CompareVersions(entry.version(), best->version()) > 0))
        best = &entry;
    }
    return best == nullptr ? std::nullopt : std::optional(*best);
  }

  // Of several matching entries, it returns the one that the latest job stored.
  std::optional<v1::Layer> FromStoredFolderEntry(const v1::Layer& wanted, bool only_offered) const {
    const v1::StoredLayer* best = nullptr;
    for (const auto& [key, stored] : inventory_.stored) {
      if (only_offered && !inventory_.offered.contains(key)) continue;
      if (stored.from_folder() && Serves(stored, wanted) && (best == nullptr || stored.job_id() > best->job_id()))
        best = &stored;
    }
    if (best == nullptr) return std::nullopt;
    v1::Layer layer;
    layer.set_key(best->key());
    layer.set_part(best->part());
    layer.set_version(best->version());
    return layer;
  }

  static const char* OriginKind(const v1::Origin& origin) {
    return origin.has_download() ? "download" : origin.has_conda() ? "conda" : origin.has_image() ? "image" : "folder";
  }

  bool CanUse(absl::string_view kind) const { return absl::c_linear_search(worker_.origins(), kind); }

  std::optional<v1::Layer> FromOrigins(const v1::Layer& wanted) const {
    v1::Layer layer = wanted;
    layer.clear_origins();
    for (const v1::Origin& origin : wanted.origins()) {
      if (CanUse(OriginKind(origin))) *layer.add_origins() = origin;
    }
    return layer.origins().empty() && !inventory_.stored.contains(layer.key()) ? std::nullopt : std::optional(layer);
  }

  std::string Advice(const v1::Layer& layer) const {
    const bool from_web = !layer.origins().empty() && !layer.origins(0).has_folder();
    if (!from_web) return FormatSupplyHint(layer);
    const char* remedy = !CanUse("download")            ? "turn on download_toolchains"
                         : layer.origins(0).has_image() ? "install skopeo and umoci"
                                                        : "install micromamba";
    return layer.part() == layer_part::kRoot ? absl::StrCat(remedy, ", or ask for --toolchain host")
                                             : absl::StrCat(remedy, ", or ", FormatSupplyHint(layer));
  }

  ToolchainMatch Finish(const v1::Toolchain& root) {
    if (!missing_.empty())
      return {.obstacle = absl::StrCat("toolchain '", root.name(), "' has ", absl::StrJoin(missing_, ", "))};
    *supply_.mutable_root() = root;
    if (job_.spec().source().has_git() && !job_.needs().only_checks())
      *supply_.add_layers() = SourceLayer(job_.spec().source().git());
    return {.supply = std::move(supply_)};
  }

  const v1::Job& job_;
  const v1::Worker& worker_;
  const LayerInventory& inventory_;
  v1::Supply supply_;
  std::vector<std::string> missing_;
};

}  // namespace

ToolchainMatch MatchToolchain(const v1::Job& job, const v1::Worker& worker, const LayerInventory& inventory) {
  return ToolchainMatcher(job, worker, inventory).Run();
}

}  // namespace wheelfarm
